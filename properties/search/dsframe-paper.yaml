# The grid of the DS-Frame paper, section 6.1.5, for either backbone. It has 703,125 points, so trials sample it.
reasoning_steps: [1, 2, 3]                          # K
base_temperature: [0.05, 0.1, 0.5, 1.0, 2.0]        # τ_base
temperature_decay: [1.0, 1.2, 1.5, 2.0, 5.0]        # α
step_weight: [0.001, 0.005, 0.01, 0.05, 0.1]        # λ_step
continuity_weight: [0.001, 0.005, 0.01, 0.05, 0.1]  # λ_cont
gate_weight: [0.001, 0.005, 0.01, 0.05, 0.1]        # λ_g
budget_weight: [0.001, 0.005, 0.01, 0.05, 0.1]      # λ_b
train_budget: [0.2, 0.4, 0.6]                       # b
route_threshold: [0.3, 0.4, 0.5, 0.6, 0.7]          # τ_route
