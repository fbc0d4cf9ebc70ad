# Amazon review data 2018 (Ni, Li and McAuley), All Beauty: the 5-core reviews.
source:
  format: amazon-2018
  url: https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2/
  events: categoryFilesSmall/All_Beauty_5.json.gz
  items: metaFiles2/meta_All_Beauty.json.gz
  options:
    drop_duplicates: true  # this release repeats reviews

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file. The publisher gives these items no categories.
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
