# PCTM (arXiv 2608.19833), with its authors' values for amazon-beauty. Other data needs `tune`.
packed: False

transition_span: 10           # steps within which one item counts as following another
distance_power: 0.5           # a pair counts as its distance to the minus this power
prior_strength: 11250         # τ: made-up pairs of each item, spread evenly over the catalogue
history_decay: 0.6            # an item's weight falls by this factor with each later event
popularity_weight: -0.04      # λ, on the logarithm of an item's training events
