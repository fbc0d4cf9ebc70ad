# Tenrec (Yuan et al., 2022), QB-article, as in DDSRec. It has no times, so the file's order is the order.
source:
  format: tenrec
  page: https://github.com/yuangh-x/2022-NIPS-Tenrec
  events: QB-article.csv

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories

# The published protocol predicts single events, whatever their times.
baskets: False
