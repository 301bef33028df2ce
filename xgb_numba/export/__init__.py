"""A model as an object of another library: XGBoost's own classes, or an ONNX graph."""
