"""Typed settings and their layering. Nothing here imports torch, so that a mistake is reported at once."""
