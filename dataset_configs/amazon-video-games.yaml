# Amazon product data 2014 (McAuley et al.), Video Games: the 5-core reviews, the field's standard file.
source:
  format: amazon-2014
  url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/
  events: reviews_Video_Games_5.json.gz
  items: meta_Video_Games.json.gz

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
