"""History encoders. Each sums up a history in one vector, the latent.

To add one, subclass `Encoder` in a file here, and name it in ENCODERS in protocols/registries.py.
"""

from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes

__all__ = ["CurrentStep", "Encoder", "Sizes"]
