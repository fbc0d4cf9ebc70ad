# What each kind of evidence is worth to DSFramePlus, for docs/dsframeplus.md.
title: Ablation of DSFramePlus
datasets: [amazon-beauty]
seeds: [1]
columns: [NDCG@10, Hit@10]
entries:
  - {label: Fast path, evaluate: Automatic budget, settings: {budget: 0}}
  - {label: No transition tables, model: DSFramePlus, settings: {budget: 1, evidence: [categories, repeats]}}
  - {label: No categories, model: DSFramePlus, settings: {budget: 1, evidence: [transitions, similarity, repeats]}}
  - {label: All evidence, evaluate: Automatic budget, settings: {budget: 1}}
  - {label: Fitted on validation, model: DSFramePlus, settings: {budget: 1, fit_slow_on: validation}}
  - {label: Automatic budget, model: DSFramePlus}
