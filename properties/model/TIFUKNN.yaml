# TIFU-KNN (Hu et al., SIGIR 2020).
packed: False

basket_groups: 7              # into which a customer's baskets fall
basket_decay: 0.9             # from one basket to the one before, within a group
group_decay: 0.7              # from one group to the one before
n_neighbours: 300             # nearest customers
own_weight: 0.7               # α: the share of the customer's own vector
