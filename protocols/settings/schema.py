"""Combines the sections. The first line of a section's docstring is its title in the help."""

from dataclasses import fields

from sparring.protocols.settings.fields import section, setting_info
from sparring.protocols.settings.game import GameSettings
from sparring.protocols.settings.league import LeagueSettings
from sparring.protocols.settings.learning import (
    BatchSettings,
    ExplorationSettings,
    MagnetSettings,
    MethodSettings,
    OptimiserSettings,
    ReplaySettings,
    ReturnSettings,
    ScheduleSettings,
    TermSettings,
    VtraceSettings,
)
from sparring.protocols.settings.offline import OfflineSettings
from sparring.protocols.settings.policy import PolicySettings
from sparring.protocols.settings.run import (
    MachineSettings,
    RunSettings,
    SeatSettings,
    SeedSettings,
    TestSettings,
)


@section()
class PlaySettings(SeedSettings, PolicySettings, BatchSettings, GameSettings, ExplorationSettings):
    """The settings of a worker that plays games."""


@section()
class EvaluatorSettings(PlaySettings, TestSettings):
    """The settings of an online test."""

    @property
    def episodes_per_pass(self) -> int:
        return self.test_episodes or sum(self.opponent_switch_schedule) or self.history_size


@section()
class ActorCriticSettings(VtraceSettings, MagnetSettings):
    """The settings of V-trace and its relatives."""


@section()
class QSettings(ReplaySettings, VtraceSettings, PlaySettings):
    """The settings of the Q-learning algorithms."""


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


def settings_tagged(tag: str) -> set[str]:
    """Return the names of the settings that have one of `fields.TAGS`."""
    return {field.name for field in fields(Settings) if tag in setting_info(field).tags.split()}


# `sparring test` also accepts the policy's settings, if they match the checkpoint.
TEST_OPTIONS = settings_tagged("test") | {field.name for field in fields(PolicySettings)}
