"""Measuring a model on held-out cases: user groups, routing and significance."""
