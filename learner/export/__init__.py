"""Exports an agent as one ONNX file: a step of `load_agent`, written in torch and traced."""
