# TEDDY. It reads no categories, and no positions.
extends: FastSASRec

proxy_items: 1                # the latest items that make the proxy
trend_threshold: 0.2          # cosine with the proxy from which an item belongs to the trend
trend_weight: 0.2             # share of the trend's score; the discrete items' has the rest
head: dot                     # cosine or dot

paper:
  hidden_size: 64
  tied_head: True
