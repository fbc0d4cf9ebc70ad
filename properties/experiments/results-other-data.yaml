# Long histories, and another domain, for docs/results.md.
title: The papers' models on MovieLens and yelp
datasets: [ml-100k, ml-latest-small, yelp]
seeds: [1]
columns: [NDCG@10, Hit@10, CategoryEntropy@10, slow_rate]
entries:
  - FastSASRec
  - DSFrameSASRec
  - DDSRec
