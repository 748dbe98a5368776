"""Compiled copies of the engine, V-trace's loss and the running moments.

With them, small networks learn several times faster on a CPU, and torch is never loaded. The plain
forms in the folder above are the definitions, and the tests hold each pair together. An algorithm
or a term that does not set `supports_fused` is simply learned with torch.
"""
