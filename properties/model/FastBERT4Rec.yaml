# BERT4Rec on the packed path.
extends: FastSASRec

mask_ratio: 0.2               # share of a history's items that training masks and predicts
prefix_passes: 3.0            # prefix ends are sampled so that an epoch reads each event about this often
hidden_dropout_prob: 0.3      # dropout on each sublayer's output

paper:
  hidden_dropout_prob: 0.2
  attn_dropout_prob: 0.2
