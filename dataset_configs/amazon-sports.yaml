# Amazon product data 2014 (McAuley et al.), Sports and Outdoors: the 5-core reviews, the field's standard file.
source:
  format: amazon-2014
  url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/
  events: reviews_Sports_and_Outdoors_5.json.gz
  items: meta_Sports_and_Outdoors.json.gz
  checksums:
    reviews_Sports_and_Outdoors_5.json.gz: sha256:8130a2206c3062db1b4b9d4353efc303b0ebd13f48372559fee26c47a1d7fe51
    meta_Sports_and_Outdoors.json.gz: sha256:677108a0fe0f47cce08885a348879a5a89dd69e75fbc5d66410ae436750df086

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
