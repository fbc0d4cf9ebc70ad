# MovieLens 100K (GroupLens). It ships inside RecBole, so there is nothing to download.

# Columns of the .item file.
category_column: class
title_column: movie_title

# The published protocol predicts single events, whatever their times.
baskets: False
