"""Sparring trains agents that adapt to strangers, on any PettingZoo game.

The names here are the whole public interface. Each is imported on first use, so that
`import sparring` is quick and loads neither torch nor Ray.
"""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparring import vtrace as vtrace
    from sparring.actors.agent import Agent as Agent
    from sparring.actors.agent import load_agent as load_agent
    from sparring.actors.policy import ops as ops
    from sparring.actors.policy.encoders import Encoder as Encoder
    from sparring.actors.policy.layers import Linear as Linear
    from sparring.actors.policy.layers import Mlp as Mlp
    from sparring.envs.adapters.adapted_game import fix_statistics as fix_statistics
    from sparring.envs.as_pettingzoo import make_env as make_env
    from sparring.envs.game import Batch as Batch
    from sparring.envs.game import Game as Game
    from sparring.envs.scene import Drawing as Drawing
    from sparring.envs.scene import Scene as Scene
    from sparring.learner.algorithms.base import LossTerm as LossTerm
    from sparring.learner.algorithms.base import RewardTerm as RewardTerm
    from sparring.learner.api import check as check
    from sparring.learner.api import clone as clone
    from sparring.learner.api import estimate as estimate
    from sparring.learner.api import experiment as experiment
    from sparring.learner.api import exploit as exploit
    from sparring.learner.api import export as export
    from sparring.learner.api import pool as pool
    from sparring.learner.api import record as record
    from sparring.learner.api import report as report
    from sparring.learner.api import test as test
    from sparring.learner.api import train as train
    from sparring.protocols.errors import InputError as InputError
    from sparring.protocols.errors import RunError as RunError
    from sparring.protocols.specs import ActionSpec as ActionSpec
    from sparring.protocols.specs import GameSpec as GameSpec
    from sparring.protocols.specs import ObservationSpec as ObservationSpec
    from sparring.protocols.specs import SeatSpec as SeatSpec
else:
    _NAMES_BY_MODULE = {
        "learner.api": (
            "train test pool exploit experiment export record estimate clone check report"
        ),
        "actors.agent": "Agent load_agent",
        "envs.as_pettingzoo": "make_env",
        "envs.adapters.adapted_game": "fix_statistics",
        "protocols.errors": "InputError RunError",
        # What users extend, and the parts that they build with.
        "envs.game": "Game Batch",
        "envs.scene": "Scene Drawing",
        "protocols.specs": "GameSpec SeatSpec ObservationSpec ActionSpec",
        "actors.policy.encoders": "Encoder",
        "actors.policy.layers": "Linear Mlp",
        "learner.algorithms.base": "LossTerm RewardTerm",
    }
    _IMPORT_PATHS = {"vtrace": "sparring.vtrace", "ops": "sparring.actors.policy.ops"} | {
        name: f"sparring.{module}:{name}"
        for module, names in _NAMES_BY_MODULE.items()
        for name in names.split()
    }
    __all__ = sorted(_IMPORT_PATHS)

    def __getattr__(name: str) -> object:
        if name not in _IMPORT_PATHS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_IMPORT_PATHS[name])

    def __dir__() -> list[str]:
        return __all__
