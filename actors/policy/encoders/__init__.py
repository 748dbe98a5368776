"""History encoders: each sums up a history in a latent z. protocols/registries.py names ours."""

from actors.policy.encoders.base import Encoder, Sizes

__all__ = ["Encoder", "Sizes"]
