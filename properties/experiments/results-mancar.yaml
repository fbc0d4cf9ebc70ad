# ManCAR without the parts of its loss that soften the target, for docs/results.md.
title: Ablation of ManCAR
datasets: [amazon-beauty]
seeds: [1]
columns: [NDCG@10, Hit@10]
entries:
  - FastSASRec
  - {label: No teacher or temperatures, model: ManCAR, settings: {divergence_weight: 0, temperature_power: 0}}
  - {label: No temperatures, model: ManCAR, settings: {temperature_power: 0}}
  - {label: No teacher or neighbours, model: ManCAR, settings: {divergence_weight: 0, trigger_items: 0}}
  - ManCAR
