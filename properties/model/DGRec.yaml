# DGRec. It is not sequential, and trains on RecBole's rows.
packed: False

embedding_size: 32            # of users and items
initializer_range: 0.1        # deviation of their first vectors
n_layers: 1                   # rounds over the graph
n_neighbours: 20              # items that a user reads, picked for their diversity
category_beta: 0.9            # β: a category of n items weighs (1 - β) / (1 - β^n); 0 weighs all alike
train_neg_sample_args: {distribution: uniform, sample_num: 4, alpha: 1.0, dynamic: False, candidate_num: 0}
learning_rate: 0.05           # Adam's
weight_decay: 8.0e-8          # Adam's L2 penalty
train_batch_size: 4000000     # rows, one for each negative: up to a million events are one batch
epochs: 1000                  # at most
eval_step: 10                 # epochs between validations
stopping_step: 2              # stop when more validations than this bring no new best
