# The main table of docs/results.md.
title: Our models on amazon-beauty
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, Hit@10, CategoryEntropy@10, slow_rate]
entries:
  - FastSASRec
  - DSFrameSASRec
  - DDSRec
  - DSFramePlus
  - label: DSFramePlus, budget 1
    evaluate: DSFramePlus
    settings: {budget: 1}
