# Amazon product data 2014 (McAuley et al.), Toys and Games: the 5-core reviews, the field's standard file.
source:
  format: amazon-2014
  url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/
  events: reviews_Toys_and_Games_5.json.gz
  items: meta_Toys_and_Games.json.gz
  checksums:
    reviews_Toys_and_Games_5.json.gz: sha256:f9f0cc56ad6b5de15a1b0dd1c07fcfc9e7367efc73481f5d94d8065f91149286
    meta_Toys_and_Games.json.gz: sha256:beffb81f3632050b28d8b0acb1ee27f0ddc2142e9a6abba293357a5312f5e876

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
