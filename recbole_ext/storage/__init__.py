"""Models, datasets and checkpoints on disk."""
