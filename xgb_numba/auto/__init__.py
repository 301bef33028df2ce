"""The estimators that choose their own trees. `search.py` lists the steps of a fit."""
