# Amazon product data 2014 (McAuley et al.), Beauty: the 5-core reviews, the field's standard file.
source:
  format: amazon-2014
  url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/
  events: reviews_Beauty_5.json.gz
  items: meta_Beauty.json.gz
  checksums:
    reviews_Beauty_5.json.gz: sha256:e5925ec99023f1dc9c7d3dff7ef34cfeacd40d1b981b5525e1e4ba9c8abc18fe
    meta_Beauty.json.gz: sha256:c7977dc0e0ead14ac7df8c1c6de74da00e4bebfad87a0f0c5763d4c5bc9b53a0

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
