# DDSRec against its control, with and without the step that the paper lacks, for docs/results.md.
title: DDSRec and its control
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, CategoryEntropy@10, CategoryCoverage@10]
entries:
  - label: FastSASRec, 1 layer
    model: FastSASRec
    settings: {n_layers: 1}
  - DDSRec
  - label: DDSRec, no shrinking
    evaluate: DDSRec
    settings: {category_shrink: 0}
