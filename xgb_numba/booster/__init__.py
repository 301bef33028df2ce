"""The fitted model: prediction, explanation and model files."""
