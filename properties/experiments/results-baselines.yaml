# The other backbone and the baselines, for docs/results.md.
title: Baselines on amazon-beauty
datasets: [amazon-beauty]
seeds: [1]
columns: [NDCG@10, Hit@10, CategoryEntropy@10]
settings: {stopping_step: 1}  # half the default patience, to save time
entries:
  - FastSASRec
  - FastBERT4Rec
  - DSFrameBERT4Rec
  - ReaRecERL
  - ReaRecPRL
  - TEDDY
  - label: RecBole's SASRec
    model: SASRec
    settings: {train_batch_size: 256, stopping_step: 5}
  - Pop
