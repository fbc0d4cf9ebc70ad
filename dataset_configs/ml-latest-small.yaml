# MovieLens Latest Small (GroupLens). Every rating is an interaction, and genres are the categories.
source:
  format: movielens
  url: https://files.grouplens.org/datasets/movielens/
  archive: ml-latest-small.zip
  events: ratings.csv
  items: movies.csv

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
