"""Fixes the running statistics by which a game or its wrappers normalise.

Left alone, each copy of the game would gather its own. A test's copies, which play an episode or
two, would then show other numbers than training's did, and no episode would follow from its seed.
So the statistics are measured once by seeded random play, and every episode starts from those.

An attribute counts as running statistics if it is named like them, outlasts a reset, holds more
than one changing number, and alters what the game returns. A curriculum's counter, an annealed
weight and a tally for logging each fail one of those tests, and are left as they are.
"""

import copy
import inspect
import math
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from sparring.envs.adapters.reward_scaling import only_scales_rewards, pass_rewards_through
from sparring.envs.adapters.wrappers import wrapper_layers
from sparring.envs.game import Batch
from sparring.envs.randomness import random_play
from sparring.envs.spaces.observations import from_tensor

PROBE_STEPS, MEASURE_STEPS = 64, 1024
MAX_EPISODE_STEPS = 256  # so that the measure spans several episodes
MAX_DEPTH, MAX_VALUES = 3, 256  # of the search within one attribute

MOMENT_WORDS = re.compile(
    "rms|means?|mu|avg|vars?|variances?|stds?|sigma|m2|norms?|normali[sz]ers?|scalers?|moments"
)
# In a game itself, these mostly name its options and its scores.
WRAPPER_WORDS = re.compile("stats|statistics|running|sums?|sq|squares|history|buffer|window")
BOUND_WORDS = re.compile("mins?|maxs?|minimum|maximum|lo|hi|low|high|peak")
COUNT_WORDS = re.compile("n|count|counts|samples|seen")
ENV_TYPES = (gymnasium.Env, gymnasium.vector.VectorEnv, AECEnv, ParallelEnv)

Place = tuple[int, str]  # a layer's depth among the wrappers, and the name of its attribute


@dataclass(frozen=True)
class RunningStatistics:
    """The attributes' values after the random play."""

    values: Mapping[Place, Any] = field(default_factory=dict)
    owners: tuple[str, ...] = ()  # the classes of their layers
    # The classes of the wrappers whose scaling of rewards is left out, by depth.
    reward_scalers: Mapping[int, str] = field(default_factory=dict)

    def fix(self, env: Any) -> None:
        """Make every episode of `env` start from these values."""
        for depth, layers in enumerate(_layers_by_depth(env)) if self.values else ():
            own = {name: value for (at, name), value in self.values.items() if at == depth}
            for layer in layers if own else ():
                _assign(layer, own)
                if depth in self.reward_scalers:
                    pass_rewards_through(layer)
                if inspect.getattr_static(layer, "update_running_mean", None) is not None:
                    _stop_updates(layer)
                else:
                    layer.reset = partial(_assign_and_reset, layer, own, layer.reset)


def find_candidates(env: Any) -> tuple[Place, ...]:
    """Return the attributes of a new env that are named like running statistics."""
    return tuple(
        (depth, name)
        for depth, (layer, *_) in enumerate(_layers_by_depth(env))
        for name, values in _values_by_attribute(layer).items()
        if any(_sounds_statistical(layer, path, value) for path, value in values.items())
    )


def measure(
    env: Any, batch: Batch, candidates: Collection[Place], on_step: Callable[[], None]
) -> RunningStatistics:
    """Play `batch`, which holds `env` alone, and return the candidates that prove to be such."""
    layers = [layer for layer, *_ in _layers_by_depth(env)]

    def play(seed: int, steps: int) -> list[bytes]:
        return list(islice(random_play(batch, seed, on_step), steps))

    def values_after_reset() -> dict[Place, dict[str, Any]]:
        play(0, 1)
        return {
            (depth, name): values
            for depth, layer in enumerate(layers)
            for name, values in _values_by_attribute(layer).items()
        }

    before, first_play, after = values_after_reset(), play(0, PROBE_STEPS), values_after_reset()
    lasting = {place: _count_changes(before.get(place, {}), now) for place, now in after.items()}
    depths = {
        depth
        for depth, _ in candidates
        if sum(lasting.get(place, 0) for place in candidates if place[0] == depth) > 1
    }
    if not depths:
        return RunningStatistics()
    changed = [place for place, count in lasting.items() if count]
    # With its counters put back, only the candidates can make the same play come out differently.
    for depth, name in set(changed).difference(candidates):
        if type(counter := before.get((depth, name), {}).get(name)) in (int, float):
            _assign(layers[depth], {name: counter})
    if play(0, PROBE_STEPS) == first_play:
        return RunningStatistics()
    play(1, MEASURE_STEPS)
    values = {
        (depth, name): getattr(*_attributes(layers[depth])[name])
        for depth, name in changed
        if depth in depths
        and ((depth, name) in candidates or _is_wrapper(layers[depth]) or _is_count(name))
    }
    owners = {depth: type(layers[depth]).__name__ for depth in sorted(depths)}
    values, scalers = copy.deepcopy(values), {}
    for depth, owner in owners.items():
        own = {name: value for (at, name), value in values.items() if at == depth}
        restore = partial(_assign, layers[depth], own)
        if only_scales_rewards(layers, depth, restore, partial(play, 2, MEASURE_STEPS // 4)):
            scalers[depth] = owner
    return RunningStatistics(values, tuple(owners.values()), scalers)


def _layers_by_depth(env: Any) -> list[tuple[Any, ...]]:
    """Return the layers from the outside in. Beneath a vector env, each depth has several."""
    layers = [(layer,) for layer in wrapper_layers(env)]
    is_vector = isinstance(env, gymnasium.vector.VectorEnv)
    singles = getattr(env.unwrapped, "envs", ()) if is_vector else ()
    return [*layers, *zip(*map(wrapper_layers, singles), strict=False)]


def _is_wrapper(layer: Any) -> bool:
    return getattr(layer, "unwrapped", layer) is not layer


def _attributes(layer: Any) -> dict[str, tuple[Any, str]]:
    """Return the arguments of `getattr` for each attribute, and for its functions' variables."""
    found = {name: (layer, name) for name in getattr(layer, "__dict__", ())}
    for _ in range(MAX_DEPTH):
        for name, place in list(found.items()):
            if inspect.isfunction(function := getattr(*place, None)):
                del found[name]
                cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
                found |= {f"{name}.{variable}": (cell, "cell_contents") for variable, cell in cells}
    return found


def _values_by_attribute(layer: Any) -> dict[str, dict[str, Any]]:
    return {
        name: dict(islice(_values(getattr(*place, None), name, MAX_DEPTH), MAX_VALUES))
        for name, place in _attributes(layer).items()
    }


def _values(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield a copy of each number or array within `value` by its path, and None for the rest."""
    if inspect.ismethod(value):
        value = value.__self__
    if isinstance(value, (*ENV_TYPES, gymnasium.Space, type, str)) or inspect.ismodule(value):
        return
    if isinstance(value := from_tensor(value), np.ndarray):
        yield path, value.flat[:: 1 + value.size // MAX_VALUES]
        return
    yield path, value if isinstance(value, int | float | np.number) else None
    if isinstance(value, dict | list | tuple | deque):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
    else:
        path, parts = f"{path}.{type(value).__name__}", getattr(value, "__dict__", {}).items()
    for key, part in parts if depth else ():
        yield from _values(part, f"{path}.{key}", depth - 1)


def _words(path: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*", path)]


def _is_count(name: str) -> bool:
    return any(map(COUNT_WORDS.fullmatch, _words(name)))


def _sounds_statistical(layer: Any, path: str, value: Any) -> bool:
    kinds = [MOMENT_WORDS]
    if _is_wrapper(layer):
        is_option = isinstance(value, int | float) and math.isfinite(value)  # such as max_steps
        kinds += [WRAPPER_WORDS] if is_option else [WRAPPER_WORDS, BOUND_WORDS]
    return any(kind.fullmatch(word) for word in _words(path) for kind in kinds)


def _count_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> int:
    """Count the numbers that differ. An array counts as several, whatever its size."""
    return sum(
        1 + isinstance(value, np.ndarray)
        for path, value in after.items()
        if value is not None and _text(value) != _text(before.get(path))
    )


def _text(value: Any) -> str:
    """Unlike `==` on arrays, this compares any shapes, and finds a NaN equal to itself."""
    return repr(np.asarray(value).tolist())


def _assign(layer: Any, values: Mapping[str, Any]) -> None:
    places = _attributes(layer) if any("." in name for name in values) else {}
    for name, value in copy.deepcopy(values).items():
        setattr(*places.get(name, (layer, name)), value)


def _assign_and_reset(
    layer: Any, values: Mapping[str, Any], reset: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    _assign(layer, values)
    return reset(*args, **kwargs)


def _stop_updates(layer: Any) -> None:
    """Gymnasium's normalisers have a switch, which keeps them fixed within an episode too."""
    layer.update_running_mean = False
    if moments := vars(layer).get("obs_rms"):
        # An entry that random play never moved has only its prior's tiny variance. Divided by that,
        # it would later lose its size to any wrapper that clips.
        prior = 2e-4 * (1 + moments.mean**2) / moments.count
        moments.var = np.where(moments.var > prior, moments.var, 1).astype(moments.var.dtype)
