# This project's own extension of DS-Frame. It is in neither paper, so it has no paper recipe.
extends: FastSASRec
control: FastSASRec

# Fast system. With the same values, FastSASRec is its control.
recency_bias: True            # a learned bias by distance and a weighted mean of the inputs, in place of positions
history_dropout_prob: 0.3     # share of earlier items that each position loses in training
softmax_negatives: 3072       # shared uniform negatives
item_vectors: auto            # titles, categories and vector_column where the data has them; none; or a file of vectors

# Slow system
rescore_candidates: 200       # the fast path's best items that it re-scores
evidence: [transitions, similarity, categories, repeats, words, times]  # what it may read, where the data has it
evidence_events: 512          # the latest events of a history that it reads; 4,096 with baskets
neighbour_lift: 1.5           # how far the latest items' neighbours by transition and title rise when candidates are chosen
hidden_item_share: 0.05       # share of items whose events are hidden while it is fitted, so that it learns to rank new ones
transition_span: 20           # steps within which one item counts as following another
transition_neighbours: auto   # most entries of the transition table for each item; auto: 256, or fewer from 25,000 items
rescorer_size: 32             # hidden units of the re-scorer and the selector
rescorer_epochs: 10           # passes over the held-out cases
rescorer_learning_rate: 0.01  # of AdamW, for both networks; it falls to zero
rescorer_weight_decay: 0.3    # AdamW's
fit_slow_on: training         # or validation, which is not comparable with published results
holdout_share: auto           # latest share of each user's training cases that they are fitted on; auto: 0.1, or 0.25 of baskets

# Routing at inference
routing: learned              # learned, fast, slow, random, or oracle (evaluation only)
budget: auto                  # share of requests for the slow system; auto: the least that keeps 90% of its gain and 99% of its accuracy

paper: False
