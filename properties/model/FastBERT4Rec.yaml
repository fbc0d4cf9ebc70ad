# BERT4Rec on the packed path.
extends: FastSASRec

mask_ratio: 0.1               # share of a history's items that training masks and predicts
prefix_passes: 5.0            # prefix ends are sampled so that an epoch reads each event about this often
MAX_ITEM_LIST_LENGTH: 50      # each prefix is a sequence of its own, so a longer window leaves too few of them
hidden_dropout_prob: 0.2      # dropout on each sublayer's output
recency_bias: True            # a learned bias by distance and a weighted mean of the inputs, in place of positions

paper:
  mask_ratio: 0.2
  prefix_passes: 3.0
  hidden_dropout_prob: 0.2
  attn_dropout_prob: 0.2
