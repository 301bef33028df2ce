"""Speed, memory and accuracy against XGBoost and its peers. See `docs/performance.md`."""
