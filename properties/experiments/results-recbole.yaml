# RecBole's own SASRec, for docs/results.md. It takes far longer than the others.
title: RecBole's SASRec on amazon-beauty
datasets: [amazon-beauty]
seeds: [1]
columns: [NDCG@10, Hit@10, CategoryEntropy@10]
entries:
  - label: RecBole's SASRec
    model: SASRec
    settings: {train_batch_size: 256, stopping_step: 5}
