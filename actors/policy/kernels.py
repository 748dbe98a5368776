"""Compiles the inner loops of the networks."""

from envs.compiled import Function, compiled

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
FASTMATH = {"reassoc", "contract", "arcp"}


def kernel(function: Function) -> Function:
    return compiled(function, nogil=True, fastmath=FASTMATH, error_model="numpy")
