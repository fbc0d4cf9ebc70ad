# Next orders in two shops, for docs/results.md, which says how to convert them. DDSRec needs categories, and they have none.
title: Next orders in two shops
datasets: [online-retail, ta-feng]
seeds: [1]
columns: [NDCG@10, Recall@10, slow_rate]
entries:
  - PersonalTop
  - RecentPop
  - TIFUKNN
  - FastSASRec
  - DSFrameSASRec
  - DSFramePlus
