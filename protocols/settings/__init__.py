"""Every setting, declared once: the flags, their help and the files' keys all come from here."""

from protocols.settings.policy import PolicySettings
from protocols.settings.schema import Settings

__all__ = ["PolicySettings", "Settings"]
