"""An agent as one ONNX graph. Each module is the graph's form of a part of `load_agent`."""
