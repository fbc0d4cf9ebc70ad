# MovieLens 20M (GroupLens). Every rating is an interaction, and genres are the categories.
source:
  format: movielens
  url: https://files.grouplens.org/datasets/movielens/
  archive: ml-20m.zip
  checksums:
    ml-20m.zip: md5:cd245b17a1ae2cc31bb14903e1204af3
  events: ratings.csv
  items: movies.csv

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
