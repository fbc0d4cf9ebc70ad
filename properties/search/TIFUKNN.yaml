basket_groups: [3, 7, 11]
basket_decay: {low: 0.5, high: 1.0}
group_decay: {low: 0.3, high: 1.0}
n_neighbours: [100, 300, 900]
own_weight: {low: 0.1, high: 0.9}
