# Amazon Reviews 2023 (Hou et al.), Beauty and Personal Care: the 5-core ratings. DS-Frame names this release.
source:
  format: amazon-2023
  url: https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023/
  events: benchmark/5core/rating_only/Beauty_and_Personal_Care.csv.gz
  items: raw/meta_categories/meta_Beauty_and_Personal_Care.jsonl.gz

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
