# ReaRec with progressive reasoning learning.
extends: FastSASRec
control: FastSASRec

reasoning_steps: 2            # K
temperature_decay: 5.0        # α: step k learns at α^(K - k) times the head's temperature
contrastive_weight: 1.0       # of the InfoNCE between each step and its noisy twin
contrastive_from_epoch: 3     # the first epoch with that loss
noise_deviation: 0.01         # of the noise on the twin's reasoning tokens
step_loss_stride: 8           # that loss takes every n-th target of a batch; 1 takes all

paper:
  head: cosine
  head_temperature: 0.07
  tied_head: True
  step_loss_stride: 1
