# DDSRec's main results (its Table 2), without DGRec and DCRS, which neither RecBole nor this package has.
# The paper's own data: --dataset=kuairec,tenrec,mind
# Add --recipe=paper for its heads, losses and settings.
title: DDSRec and its baselines
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, Recall@10, CategoryEntropy@10, CategoryCoverage@10]
entries:
  - label: FastSASRec, 1 layer
    model: FastSASRec
    settings: {n_layers: 1}
  - DDSRec
  - FastSASRec
  - TEDDY
  - model: DIEN  # RecBole's own, and far slower than the others
    seeds: [1]
