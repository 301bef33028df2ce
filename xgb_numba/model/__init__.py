"""What a fitted model is: its node table, and the ways to look at it."""
