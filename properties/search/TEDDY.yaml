extends: FastSASRec
proxy_items: [1, 2, 3]
trend_threshold: {low: 0.0, high: 0.6}
trend_weight: {low: 0.1, high: 0.9}
