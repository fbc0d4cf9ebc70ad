# ManCAR without each of its two uses of the item graph, for docs/results.md.
title: Ablation of ManCAR
datasets: [amazon-beauty]
seeds: [1]
columns: [NDCG@10, Hit@10]
entries:
  - FastSASRec
  - {label: Neither, model: ManCAR, settings: {trigger_items: 0, divergence_weight: 0}}
  - {label: Teacher only, model: ManCAR, settings: {trigger_items: 0}}
  - {label: Neighbours only, model: ManCAR, settings: {divergence_weight: 0}}
  - ManCAR
