"""Chooses each feature's cuts, and stores a table as the numbers of its bins."""
