# ReaRec with ensemble reasoning learning.
extends: FastSASRec
control: FastSASRec

reasoning_steps: 2            # K
divergence_weight: 0.05       # reward for the mean KL between pairs of steps
step_loss_stride: 8           # that KL is estimated on every n-th target of a batch; 1 takes all

paper:
  head: cosine
  head_temperature: 0.07
  tied_head: True
  step_loss_stride: 1
