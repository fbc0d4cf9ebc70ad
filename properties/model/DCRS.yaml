# DCRS. It is not sequential, and trains on RecBole's rows with one sampled negative for each event.
packed: False

embedding_size: 64            # of users, items and categories
initializer_range: 0.01       # deviation of their first vectors
part_size: 64                 # of each half of the hidden layer
dropout_prob: 0.3             # before the hidden layer, and after it
category_weight: 0.1          # λ, on both of the discriminator's losses
norm_weight: 0.0004           # of the norm of all the vectors; its authors have 0.2, on a sum over 512 rows
learner: adagrad              # RecBole's optimisers
learning_rate: 0.05           # constant
train_batch_size: 2048        # rows, with the negatives
eval_step: 10                 # ranking runs the hidden layer for each user and item, which takes longer than ten epochs
stopping_step: 1              # stop when more validations than this bring no new best
