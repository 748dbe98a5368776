"""Games with every kind of space, and users' own parts."""

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch import nn

from sparring import ops
from sparring.actors.policy.encoders.gru import GruEncoder
from tests.game_forms import Together, options
from tests.games import Roles


class FewCodes(Box):
    """An image of a few small codes, for which the adapter adds one-hot planes."""

    def sample(self, *_):
        return super().sample() % 4


def space_pairs():
    """Return an observation space and an action space, by name."""
    picture = Box(0, 255, (3, 16, 20), np.uint8)
    either = spaces.OneOf([Discrete(2), Box(-1, 3, (2,))])
    reals = Box(np.array([0, -np.inf, -2]), np.array([10, np.inf, np.inf]), dtype=np.float64)
    return {
        "plain": (Box(-9, 9, (3,)), Discrete(4, start=-1)),
        "reals": (Discrete(5, start=2), Box(-2, 5, (2, 2))),
        "choices": (
            Dict(observation=Box(0, 5, (2, 3), np.int8), action_mask=MultiBinary(5)),
            MultiDiscrete([2, 3], np.int32, start=[1, 0]),
        ),
        "nested": (
            Dict(
                {
                    "a.b": MultiDiscrete([[2, 3]], start=[[1, -1]]),
                    "a": Dict(b=MultiBinary((2, 2)), one=Box(0, 1, (), np.float64)),
                    "either": either,
                    "some": spaces.Sequence(Tuple([Discrete(3), Box(0, 4, (2,), np.int64)])),
                }
            ),
            Dict(
                aim=reals,
                bid=Box(0, 100, (1,), np.int32),
                keys=Tuple([MultiBinary(2), Box(1, 3, (2,), np.int16), either]),
            ),
        ),
        "unsigned": (Box(0, 900, (2,), np.uint16), Box(0, 900, (2,), np.uint32)),
        "picture": (picture, Discrete(3)),
        "pictures": (Tuple([FewCodes(0, 255, (16, 17), np.uint8), reals, picture]), Discrete(3)),
    }


@options
class RandomSpaces(Together):
    kind: str = "plain"
    max_cycles: int = 9

    def __post_init__(self):
        self.observations, self.actions = space_pairs()[self.kind]

    def draw(self):
        self.observations.seed(int(self.rng.integers(2**31)))

    def observe(self, agent):
        seen = self.observations.sample()
        if self.kind == "nested":
            return seen | {"some": seen["some"][:3]}
        return seen | {"action_mask": np.ones(5, np.int8)} if self.kind == "choices" else seen

    def reward(self, agent, actions):
        return self.rng.random()


class Attending(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.norm, self.embed = nn.BatchNorm1d(spec.floats), nn.LazyLinear(8)
        self.block = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True)

    def forward(self, floats):
        return self.block(self.embed(self.norm(floats)[:, :, None])).mean(1)


class Recurrent(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.rnn = nn.GRU(1, 4, batch_first=True)

    def forward(self, floats):
        return self.rnn(floats[:, :, None])[0][:, -1]


class Unsupported(nn.Module):
    def __init__(self, spec):
        super().__init__()

    def forward(self, floats):
        return floats.abs().lgamma()


class RarelyBranching(Unsupported):
    """No input that an export tries takes the other branch."""

    def forward(self, floats):
        return floats * 0 if floats.sum() == 12345 else floats


class Branching(Unsupported):
    def forward(self, floats):
        return floats if floats.abs().max() < 3 else -floats


class Checking(Unsupported):
    def forward(self, floats):
        assert torch.isfinite(floats).all()
        return floats.tanh()


class Team(Roles):
    def reward(self, agent, actions):
        return float(actions["large"] == self.secret)


class NumpyEncoder(GruEncoder):
    """Its step form leaves torch, so a trace would hold its result as a constant."""

    def read(self, params, state, slots, now):
        return ops.like(state, np.sin(np.asarray(state[slots])))
