"""Reads whatever the user holds as a `Table` of numbers, with a `Schema` of its columns."""
