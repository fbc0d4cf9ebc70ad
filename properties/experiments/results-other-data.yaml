# Long histories, and another domain, for docs/results.md.
title: Our models on MovieLens and yelp
datasets: [ml-100k, ml-latest-small, yelp]
seeds: [1]
columns: [NDCG@10, Hit@10, CategoryEntropy@10, slow_rate]
entries:
  - FastSASRec
  - DSFrameSASRec
  - DDSRec
  - DSFramePlus
  - label: DSFramePlus, budget 1
    evaluate: DSFramePlus
    settings: {budget: 1}
