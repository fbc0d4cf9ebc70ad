# DS-Frame's main results (its Table 2), with the two ReaRec baselines of its Table 3.
# The paper's own data are Yelp and four Amazon 2023 domains, which it splits by time, not by leave-one-out:
#   --dataset=yelp,amazon-2023-video-games,amazon-2023-beauty,amazon-2023-sports,amazon-2023-toys
# Add --recipe=paper for its heads, losses and settings.
title: DS-Frame on SASRec and BERT4Rec
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, NDCG@20, Hit@10, Hit@20]
entries:
  - FastSASRec
  - DSFrameSASRec
  - FastBERT4Rec
  - DSFrameBERT4Rec
  - ReaRecERL
  - ReaRecPRL
