"""The fused path: small networks run forwards and backwards in compiled code, without torch.

A whole network is one call. The layers, encoders and terms are the plain path's own: they are
handed `Packed` weights to act with, and `Taped` ones to learn with.
"""
