recent_days: [3, 7, 14, 30, 60, 120]
