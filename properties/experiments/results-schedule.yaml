# The default recipe against a constant rate from a random start at fixed sizes, for docs/results.md.
title: The default recipe
datasets: [ml-100k, ml-latest-small, yelp]
seeds: [1]
columns: [NDCG@10, Hit@10]
entries:
  - label: Constant rate
    model: FastSASRec
    settings:
      {schedule: constant, learning_rate: 0.003, weight_decay: 0.01, weight_average: 0.997, spectral_start: 0,
       eval_step: 3, stopping_step: 3, MAX_ITEM_LIST_LENGTH: 50, hidden_size: 64, inner_size: 256, recency_bias: False,
       hidden_dropout_prob: 0.4, attn_dropout_prob: 0.2, head_temperature: 0.085}
  - label: Default
    model: FastSASRec
