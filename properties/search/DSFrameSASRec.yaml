# The budget is a cost that the user chooses, so it is not searched.
extends: FastSASRec
reasoning_steps: [1, 2, 3]
temperature_decay: [1.0, 1.2, 1.5, 2.0]
step_weight: {low: 0.001, high: 0.1, log: True}
continuity_weight: {low: 0.001, high: 0.1, log: True}
