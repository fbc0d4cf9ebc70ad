# DDSRec's ablation (its Table 3), against its control. The paper's own data: --dataset=kuairec
# Add --recipe=paper for its heads, losses and settings.
title: Ablation of DDSRec
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, Recall@10, CategoryEntropy@10, CategoryCoverage@10]
entries:
  - label: FastSASRec, 1 layer
    model: FastSASRec
    settings: {n_layers: 1}
  - label: w/o DD
    model: DDSRec
    settings: {sequence_disentanglement: False, representation_disentanglement: False}
  - label: w/o SD
    model: DDSRec
    settings: {sequence_disentanglement: False}
  - label: w/o RD
    model: DDSRec
    settings: {representation_disentanglement: False}
  - DDSRec
