"""Losses, their links and the metrics that score them."""
