extends: FastSASRec
reasoning_steps: [1, 2, 3]
temperature_decay: [1.0, 2.0, 5.0]
contrastive_weight: {low: 0.01, high: 1.0, log: True}
