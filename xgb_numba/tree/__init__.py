"""The node table, and everything that grows one tree."""
