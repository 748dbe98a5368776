"""Each encoder's step form, in a graph. A new encoder needs a class and a line in FORMS."""

import math
from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from actors.policy.encoders import Encoder
from actors.policy.encoders.gru import GruEncoder
from actors.policy.encoders.mean import MeanEncoder
from actors.policy.encoders.multiscale import MultiscaleEncoder
from actors.policy.encoders.recall.encoder import PACE, RecallEncoder
from actors.policy.encoders.recall.layout import (
    AVERAGED,
    DECAY,
    GATES,
    HEAD,
    HINTS,
    LAG,
    REACH,
    C,
    H,
    K,
)
from learner.jobs.export.graph import Constants, Tensor, concat, where, zeros

E = TypeVar("E", bound=Encoder)
State: TypeAlias = dict[str, Tensor]  # each part is [B, any]


class Moment(NamedTuple):
    features: Tensor  # [B, F]
    episode: Tensor  # [B, 1]
    clock: Tensor  # [B, 1]


class Form(ABC, Generic[E]):
    """As `Encoder`, but it returns a new state for every row, and the caller picks among them."""

    def __init__(self, encoder: E, params: Constants) -> None:
        self.encoder, self.params, self.settings = encoder, params, encoder.settings

    @abstractmethod
    def parts(self) -> dict[str, int]:
        """The size of each part of its state."""

    @abstractmethod
    def add_step(self, state: State, entry: Tensor) -> State: ...

    def add_ending(self, state: State, entry: Tensor, clock: Tensor) -> State:
        return self.add_step(state, entry)

    @abstractmethod
    def read(self, state: State, now: Moment) -> tuple[State, Tensor]:
        """The state from now on, and the latent."""


class Gru(Form[GruEncoder]):
    def parts(self) -> dict[str, int]:
        return {"hidden": self.encoder.state_size}

    def add_step(self, state: State, entry: Tensor) -> State:
        hidden, width = state["hidden"], self.encoder.state_size
        gates = self.encoder.embed(self.params, entry)
        recurrent = self.encoder.recur(self.params, hidden)
        opened = (gates[:, : 2 * width] + recurrent[:, : 2 * width]).sigmoid()
        reset, keep = opened[:, :width], opened[:, width:]
        candidate = (gates[:, 2 * width :] + reset * recurrent[:, 2 * width :]).tanh()
        return {"hidden": candidate + keep * (hidden - candidate)}

    def read(self, state: State, now: Moment) -> tuple[State, Tensor]:
        return state, state["hidden"]


class Multiscale(Form[MultiscaleEncoder]):
    def parts(self) -> dict[str, int]:
        return {"averages": self.encoder.state_size}

    def add_step(self, state: State, entry: Tensor) -> State:
        own = self.encoder
        return {"averages": state["averages"] * own.keep + own.embed(self.params, entry) * own.gain}

    def read(self, state: State, now: Moment) -> tuple[State, Tensor]:
        return state, self.encoder.summarise(self.params, state["averages"])


class Mean(Form[MeanEncoder]):
    def parts(self) -> dict[str, int]:
        return dict.fromkeys(("finished", "current"), self.encoder.latent_size)

    def add_step(self, state: State, entry: Tensor) -> State:
        return state | {"current": state["current"] + self.encoder.embed(self.params, entry)}

    def add_ending(self, state: State, entry: Tensor, clock: Tensor) -> State:
        mean = self.add_step(state, entry)["current"] / (clock + 1)
        finished = mean if self.settings.last_episode_only else state["finished"] + mean
        return {"finished": finished, "current": zeros(clock, self.encoder.latent_size)}

    def read(self, state: State, now: Moment) -> tuple[State, Tensor]:
        mean = state["finished"]
        if not self.settings.last_episode_only:
            mean = (state["current"] / now.clock.clip(1, None) + mean) / (now.episode + 1)
        if self.settings.has_episode_count:
            mean = concat([mean, (now.episode / self.settings.history_size).sqrt()])
        return state, self.encoder.summarise(self.params, mean)


class Recall(Form[RecallEncoder]):
    """The latest case comes first in `keys` and `values`, so a case's place is its age."""

    def parts(self) -> dict[str, int]:
        cases = dict.fromkeys(("keys", "values"), self.encoder.window * H * K)
        averages, waiting = (
            {"sums": C, "weights": C},
            {"waits": 1, "step": self.encoder.sizes.entry},
        )
        return {"count": 1, "coming": REACH * H * K} | averages | cases | waiting

    def add_step(self, state: State, entry: Tensor) -> State:
        """It waits for its outcome, which `read` or `add_ending` brings in the same call."""
        return state | {"waits": zeros(entry, 1) + 1, "step": entry}

    def add_ending(self, state: State, entry: Tensor, clock: Tensor) -> State:
        step = where(clock > 0, state["step"], entry)
        return self._add(state, step, entry[:, : self.encoder.sizes.features], ended=True)

    def read(self, state: State, now: Moment) -> tuple[State, Tensor]:
        added = self._add(state, state["step"], now.features, ended=False)
        state, window = choose(state["waits"] > 0, added, state), self.encoder.window
        sharpness, fading, doubt = np.exp(PACE * self.params.arrays["encoder.heads"]).reshape(3, H)
        keys, values = (state[name].unflatten(window, H, K) for name in ("keys", "values"))
        likeness = (keys * self._key(state, now.features)[:, None]).sum(3) - 1  # [B, window, H]
        age = np.arange(window)[:, None]
        held = state["count"][:, None] > age
        weights = where(held, (likeness * sharpness - fading * age).exp(), 0)
        evidence = weights.sum(1)  # [B, H]
        means = (weights[:, :, :, None] * values).sum(1) / (evidence + doubt)[:, :, None]
        found = means.flatten(), (evidence / doubt + 1).log() / 2
        averages = state["sums"] / (state["weights"] + 1)
        time = (
            now.episode / self.settings.history_size,
            1 / (now.episode + 1),
            (now.clock + 1).log() / math.log(50),
        )
        seen = concat([now.features, *found, averages, *time])
        return state, self.encoder.summarise(self.params, seen)

    def _add(self, state: State, step: Tensor, outcome: Tensor, *, ended: bool) -> State:
        sizes, nothing = self.encoder.sizes, zeros(step, 1)
        seen, reward = sizes.features, sizes.features + sizes.action
        paid = step[:, seen:reward] * step[:, reward, None]
        case = self.encoder.embed(self.params, concat([step, outcome, nothing + ended, paid]))
        hint_of = np.full((REACH, H), len(HEAD))  # a last row of zeros
        hint_of[LAG, HEAD] = np.arange(len(HEAD))
        hints = concat([case[:, HINTS:AVERAGED], zeros(step, K)]).unflatten(-1, K).take(hint_of, 1)
        gate = case[:, GATES:]
        root = gate + (gate * gate + 1).sqrt()
        weight = root * root
        return state | {
            "count": state["count"] + 1,
            "coming": concat([state["coming"][:, H * K :], zeros(step, H * K)]) + hints.flatten(),
            "sums": state["sums"] * DECAY + weight * case[:, AVERAGED:GATES],
            "weights": state["weights"] * DECAY + weight,
            "keys": concat(
                [self._key(state, step[:, :seen]).flatten(), state["keys"][:, : -H * K]]
            ),
            "values": concat([case[:, :HINTS], state["values"][:, : -H * K]]),
            "waits": nothing,
        }

    def _key(self, state: State, features: Tensor) -> Tensor:
        """[B, H, K] of length 1."""
        cue: Tensor = self.encoder.cue(self.params, features)
        key = (cue + state["coming"][:, : H * K]).unflatten(H, K)
        return key / ((key * key).sum(2, keepdims=True) + 1e-6).sqrt()


FORMS: dict[type[Encoder], type[Form[Any]]] = {
    RecallEncoder: Recall,
    MeanEncoder: Mean,
    GruEncoder: Gru,
    MultiscaleEncoder: Multiscale,
}


def choose(condition: Tensor, state: State, otherwise: State) -> State:
    """Row by row, as `condition` [B, 1] says."""
    return {name: where(condition, state[name], part) for name, part in otherwise.items()}
