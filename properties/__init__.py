"""Default settings of each model, experiment files and search spaces."""
