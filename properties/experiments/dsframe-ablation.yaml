# DS-Frame's ablation (its Table 9). The paper's own data are Amazon 2023 Beauty: --dataset=amazon-2023-beauty
# Add --recipe=paper for its heads, losses and settings.
title: Ablation of DS-Frame on SASRec
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, NDCG@20, Hit@10, Hit@20, slow_rate]
entries:
  - label: Base
    model: FastSASRec
  - label: Slow system only
    evaluate: Learned selector
    settings: {routing: slow}
  - label: Random routing
    evaluate: Learned selector
    settings: {routing: random}
  - label: Selector without guidance
    model: DSFrameSASRec
    settings: {guidance_weight: 0.0}
  - label: Learned selector
    model: DSFrameSASRec
