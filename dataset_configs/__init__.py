"""Settings of the datasets that are known by name."""
