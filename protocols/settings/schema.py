"""The sections, put together. A section's first docstring line is its title in the help."""

from dataclasses import fields
from typing import Any

from protocols.settings.fields import about, section
from protocols.settings.game import GameSettings
from protocols.settings.league import LeagueSettings
from protocols.settings.learning import (
    BatchSettings,
    MethodSettings,
    OptimiserSettings,
    ReturnSettings,
    ScheduleSettings,
    TermSettings,
    VtraceSettings,
)
from protocols.settings.offline import OfflineSettings
from protocols.settings.online_test import TestSettings
from protocols.settings.policy import PolicySettings
from protocols.settings.replay import ExplorationSettings, ReplaySettings
from protocols.settings.run import MachineSettings, RunSettings, SeatSettings, SeedSettings
from protocols.settings.self_play import MagnetSettings


@section()
class PlaySettings(SeedSettings, PolicySettings, BatchSettings, GameSettings, ExplorationSettings):
    """What a worker that plays games sees."""


@section()
class EvaluatorSettings(PlaySettings, TestSettings):
    """What an online test sees."""

    @property
    def episodes_per_pass(self) -> int:
        return self.test_episodes or sum(self.opponent_switch_schedule) or self.history_size


@section()
class ActorCriticSettings(VtraceSettings, MagnetSettings):
    """What V-trace sees."""


@section()
class QSettings(ReplaySettings, VtraceSettings, PlaySettings):
    """What the algorithms that learn from replay see."""


@section()
class Settings(
    RunSettings,
    SeatSettings,
    MethodSettings,
    OptimiserSettings,
    ScheduleSettings,
    ReturnSettings,
    VtraceSettings,
    MagnetSettings,
    ReplaySettings,
    TermSettings,
    EvaluatorSettings,
    LeagueSettings,
    OfflineSettings,
    MachineSettings,
):
    """All the settings of a run, flat as flags and files have them."""


def marked(mark: str) -> set[str]:
    return {field.name for field in fields(Settings) if mark in about(field).marks.split()}


def as_released() -> dict[str, Any]:
    """What a stored run means by the settings that it predates."""
    meanings = {field.name: about(field).released for field in fields(Settings)}
    return {name: value for name, value in meanings.items() if value is not ...}


# A test accepts the policy's other settings too, if they match the checkpoint.
TEST_OPTIONS = marked("test") | {field.name for field in fields(PolicySettings)}
