"""Every setting, declared once: the flags, their help and the files' keys all come from here."""

from sparring.protocols.settings.policy import PolicySettings
from sparring.protocols.settings.schema import Settings

__all__ = ["PolicySettings", "Settings"]
