# Yelp Open Dataset: the reviews from 1 January to 30 December 2019, as S3-Rec (Zhou et al., 2020) takes them.
# Yelp asks you to accept its terms.
source:
  format: yelp
  page: https://www.yelp.com/dataset
  archive: Yelp-JSON.zip  # it holds yelp_dataset.tar, which holds the files
  events: yelp_academic_dataset_review.json
  items: yelp_academic_dataset_business.json
  options:
    where: ["date>=2019-01-01", "date<2019-12-31"]

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories
title_column: title

# The published protocol predicts single events, whatever their times.
baskets: False
