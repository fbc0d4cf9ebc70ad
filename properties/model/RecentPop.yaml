# The items that sold best lately, and then the most popular ones.
packed: False

recent_days: 30               # before the last training event; where the times are no dates, the last tenth of the events
