"""The options, opponents and pools of roshambo."""

from collections.abc import Mapping

import numpy as np

from envs import options
from envs.built_in import BuiltInGame
from envs.roshambo.batch import RoshamboBatch
from envs.roshambo.bots import MATCH_LENGTH, bot_names
from envs.roshambo.picture import THROWS, scene
from protocols.arrays import Doubles
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

HELD_OUT_BOTS, SPLIT_SEED = 10, 1


class Roshambo(BuiltInGame):
    action_names = THROWS
    scene = staticmethod(scene)
    observation_range = (0, 1)

    def __init__(self, *, horizon: int = MATCH_LENGTH, split: str = "all") -> None:
        self._unseen = options.choice("split", split, ("all", "unseen")) == "unseen"
        seats = (SeatSpec(f"player_{i}", ObservationSpec(6), ActionSpec((3,))) for i in range(2))
        throws = options.whole("horizon", horizon, 1, MATCH_LENGTH)
        self.spec = GameSpec("roshambo", tuple(seats), max_steps=throws, script_size=1)
        self._names = bot_names()

    def batch(self, width: int, **_: object) -> RoshamboBatch:
        return RoshamboBatch(self.spec, width)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        train = test = tuple(f"roshambo:{name}" for name in self._names)
        if self._unseen:
            shuffled = np.random.RandomState(SPLIT_SEED).permutation(test).tolist()
            test, train = (
                tuple(sorted(shuffled[:HELD_OUT_BOTS])),
                tuple(sorted(shuffled[HELD_OUT_BOTS:])),
            )
        # There are no more bots to draw, so tuning has only those of training.
        return {"train": train, "test": test, "validation": train}

    def script(self, text: str, seat: int) -> Doubles:
        name = options.choice("A bot of roshambo", text.partition(":")[2].strip(), self._names)
        return np.array([self._names.index(name)], float)

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        is_standard = self.spec.max_steps == MATCH_LENGTH and not self._unseen
        return {"reward": {"greenberg, the best bot": 286}} if is_standard else {}
