# For a model with no space of its own: RecBole's, and yours.
learning_rate: {low: 0.0001, high: 0.01, log: True}
