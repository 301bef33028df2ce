"""From the user's table to numeric columns, and from those to bins."""
