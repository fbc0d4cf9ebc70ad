transition_span: [3, 5, 10, 20]
prior_strength: {low: 100.0, high: 100000.0, log: True}
history_decay: {low: 0.3, high: 0.95}
popularity_weight: {low: -0.2, high: 0.2}
