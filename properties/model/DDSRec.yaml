# DDSRec. Equation numbers are the paper's. Its control is FastSASRec with n_layers equal to trend_layers.
extends: FastSASRec
control: FastSASRec
control_keys: {n_layers: trend_layers}

# Sequence disentanglement
sequence_disentanglement: True        # False is the ablation w/o SD
proxy_items: 1                        # p: the latest items that make the proxy
trend_threshold: 0.2                  # θ_m of Eq. 1
trend_encoder: transformer            # transformer or convolution
trend_layers: 1                       # Transformer blocks; more than one needs a sequence for each prefix, which is slower

# Representation disentanglement
representation_disentanglement: True  # False is the ablation w/o RD; both False is w/o DD
category_weight: 0.1                  # λ_1 of Eq. 8
adversarial_weight: 0.1               # λ_2 of Eq. 8
category_loss_stride: 4               # Eq. 5 and 6 are estimated on every n-th target of a batch; 1 takes all
adversary: prior                      # the encoder drives the discriminator to the prior, or reverses its gradient
fusion_residual: True                 # add the trend state to the output of Eq. 7
category_shrink: 0.5                  # not in the paper: share of its categories' mean vector that an item loses when scoring

paper:                                # section 3.2
  hidden_size: 64
  hidden_dropout_prob: 0.1
  attn_dropout_prob: 0.1
  embedding_dropout_prob: 0.3
  tied_head: True
  train_batch_size: 512
  category_loss_stride: 1
  category_weight: 0.5
  adversarial_weight: 0.5
  adversary: reversal
  fusion_residual: False
  category_shrink: 0.0
