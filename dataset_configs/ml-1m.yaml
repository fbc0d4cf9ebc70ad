# MovieLens 1M (GroupLens). Every rating is an interaction, and genres are the categories.
source:
  format: movielens
  url: https://files.grouplens.org/datasets/movielens/
  archive: ml-1m.zip
  checksums:
    ml-1m.zip: md5:c4d9eecfca2ab87c1945afe126590906
  events: ratings.dat
  items: movies.dat

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
