"""The `Booster`, through which every interface reaches a fitted model."""
