"""The ranking pipeline, metrics, user groups and significance tests."""
