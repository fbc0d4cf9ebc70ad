"""Comparing models over seeds and datasets."""
