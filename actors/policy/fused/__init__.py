"""The fused path: small networks run forwards and backwards in compiled code, without torch.

A whole network is one compiled call. Layers, encoders and terms are the same code as on the torch
path. They are handed `FlatWeights` to act with, and `TapedWeights` to learn with.
"""
