# KuaiRec (Gao et al., 2022), the small matrix. As in DDSRec, the recipe keeps views with watch_ratio >= 2,
# and puts those with no time after their user's others.
source:
  format: kuairec
  url: https://zenodo.org/records/18164998/files/
  archive: KuaiRec.zip
  checksums:
    KuaiRec.zip: md5:261550d472c48eff4990fb13c0e5bcf7
  events: small_matrix.csv
  items: item_categories.csv

# The 5-core: users and items with at least five interactions, filtered until nothing changes.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

# Columns of the .item file.
category_column: categories

# The published protocol predicts single events, whatever their times.
baskets: False
