# Overlapping windows against RecBole's sliding rows, which are windows that overlap in all but one item.
title: Windows on long histories
datasets: [ml-100k]
seeds: [1]
columns: [NDCG@10, Hit@10]
settings: {epochs: 15, stopping_step: 1}
entries:
  - {label: Sliding rows, model: FastSASRec, settings: {window_overlap: 0.98}}
  - {label: Overlapping windows, model: FastSASRec}
