# MIND (Wu et al., 2020): the training part of MIND-small, with one click history for each user, as in DDSRec.
# Microsoft asks you to accept its terms.
source:
  format: mind
  page: https://msnews.github.io
  archive: MINDsmall_train.zip
  events: behaviors.tsv
  items: news.tsv

# Users with more than five items, and items with at least five users.
user_inter_num_interval: "[6,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
