"""The trainer, its optimiser, second fitting stages and checkpoints."""
