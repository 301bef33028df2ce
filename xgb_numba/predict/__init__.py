"""Adds a forest's leaves to the margins of new rows."""
