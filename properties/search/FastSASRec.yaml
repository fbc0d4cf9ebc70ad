# The backbone and its training. Our other models' spaces extend this one, so that a control gets the same search.
learning_rate: {low: 0.001, high: 0.015, log: True}
hidden_dropout_prob: {low: 0.1, high: 0.6}
attn_dropout_prob: {low: 0.0, high: 0.5}
weight_decay: [0.0, 0.05, 0.2]
