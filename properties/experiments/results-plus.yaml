# DSFramePlus against its own fast path, for docs/dsframeplus.md. Run it with --tie_order=shuffle too.
title: DSFramePlus and its fast path
datasets: [amazon-beauty, amazon-toys, yelp]
seeds: [1]
columns: [NDCG@10, Hit@10, slow_rate]
entries:
  - {label: Fast path, evaluate: DSFramePlus, settings: {budget: 0}}
  - DSFramePlus
  - {label: Budget 1, evaluate: DSFramePlus, settings: {budget: 1}}
