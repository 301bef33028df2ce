"""The loop over rounds, with its callbacks, and XGBoost's `train` and `cv`."""
