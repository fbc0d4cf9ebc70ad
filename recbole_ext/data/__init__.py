"""Datasets, splits, batches, converters and downloads."""
