"""Events, the catalogue, splits and batches."""
