"""Answering requests from a saved model. Nothing here imports training code."""
