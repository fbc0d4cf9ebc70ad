extends: FastSASRec
reasoning_steps: [1, 2, 3]
divergence_weight: {low: 0.001, high: 0.1, log: True}
