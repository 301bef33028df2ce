"""Parameters and the boosting loop."""
