extends: FastSASRec
history_dropout_prob: [0.0, 0.1, 0.2, 0.3]
rescore_candidates: [50, 100, 200]
transition_span: [3, 10, 20]
holdout_share: [0.05, 0.1, 0.2]
