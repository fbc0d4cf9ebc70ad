"""From a model's scores to lists, for evaluation and serving alike."""
