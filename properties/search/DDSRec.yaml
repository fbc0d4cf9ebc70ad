extends: FastSASRec
proxy_items: [1, 2, 3]
trend_threshold: {low: 0.0, high: 0.6}
category_weight: {low: 0.05, high: 1.0, log: True}
adversarial_weight: {low: 0.05, high: 1.0, log: True}
