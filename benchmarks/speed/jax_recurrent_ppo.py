"""The JAX peer for an agent with a history: recurrent PPO over trials of simple_spread.

python -m benchmarks.speed.jax_recurrent_ppo FOLDER [--seed 1] [--cache FOLDER]

A GRU reads each observation with the last action and reward, and keeps its state through a trial.
An update is one trial in each game. The rest is as in jax_ppo.py.

Axes: T steps of a trial, B games, S seats, N = B · S columns.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

from benchmarks.speed.jax_ppo import (
    CLIP,
    GAMES,
    OPTIMISER,
    Spread,
    apply,
    chosen,
    command_line,
    descend,
    network,
    train,
)

EPISODES, WIDTH, MINIBATCHES = 4, 64, 16


class Columns(NamedTuple):
    """[T, N, ...]"""

    entry: Array
    action: Array
    behaviour_log_prob: Array
    advantage: Array
    target: Array


def gates_of(params: Any, entry: Array) -> Array:
    """Return the inputs' part of the GRU's gates, which needs no loop over time."""
    flat = entry.reshape(-1, entry.shape[-1])
    gates = jax.nn.relu(flat @ params["embed"]) @ params["input"] + params["bias"]
    return gates.reshape(*entry.shape[:-1], -1)


def gru(params: Any, state: Array, gates: Array) -> Array:
    ours, theirs = jnp.split(gates, 3, -1), jnp.split(state @ params["recurrent"], 3, -1)
    reset, update = (jax.nn.sigmoid(ours[n] + theirs[n]) for n in range(2))
    return update * state + (1 - update) * jnp.tanh(ours[2] + reset * theirs[2])


class RecurrentPeer:
    def __init__(self) -> None:
        self.game = Spread()

    def start(self, key: Array) -> tuple[Any, Any]:
        keys = random.split(key, 5)
        inputs = self.game.reset(key)[1].shape[-1] + self.game.options + 1
        shapes = {"embed": (inputs, WIDTH), "input": (WIDTH, 3 * WIDTH)}
        shapes["recurrent"] = shapes["input"]
        params = {
            name: random.normal(own, shape) * shape[0] ** -0.5
            for (name, shape), own in zip(shapes.items(), keys[:3], strict=True)
        }
        params["bias"] = jnp.zeros(3 * WIDTH)
        params["actor"] = network(keys[3], WIDTH, self.game.options, 0.01)
        params["critic"] = network(keys[4], WIDTH, 1, 1)
        return params, OPTIMISER.init(params)

    def update(self, learner: Any, key: Array, number: int) -> tuple[Any, Array]:
        """Also the steps played, and the number and total return of the episodes."""
        game, params = self.game, learner[0]
        entry, action, log_prob, value, reward = self._play(params, random.fold_in(key, number))
        later = jnp.append(value[1:], jnp.zeros_like(value[:1]), 0)
        errors = (1 - game.discount) * reward + game.discount * later - value

        def earlier(total: Array, error: Array) -> tuple[Array, Array]:
            return (error + game.discount * game.trace_decay * total,) * 2

        _, gains = lax.scan(earlier, jnp.zeros_like(value[0]), errors, reverse=True)
        advantage = (gains - gains.mean()) / (gains.std() + 1e-8)

        minibatches = jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(len(x), MINIBATCHES, -1, *x.shape[2:]), 1, 0),
            Columns(entry, action, log_prob, advantage, value + gains),
        )
        learner = descend(self._loss, learner, minibatches, game, number, action.size)
        return learner, jnp.array([action.size, EPISODES * GAMES, reward.mean(1).sum() * GAMES])

    def _play(self, params: Any, key: Array) -> Any:
        game, seats = self.game, len(self.game.env.agents)

        def tick(carried: Any, luck: tuple[Array, Array]) -> tuple[Any, Any]:
            tables, obs, state, last = carried
            entry = jnp.append(obs.reshape(len(state), -1), last, 1)
            state = gru(params, state, gates_of(params, entry))
            log_probs = jax.nn.log_softmax(apply(params["actor"], state))
            action = (luck[0] > jnp.cumsum(jnp.exp(log_probs), -1)[:, :-1]).sum(-1)
            tables, obs, outcome = jax.vmap(game.step)(luck[1], tables, action.reshape(GAMES, -1))
            reward, value = outcome.reward.ravel(), apply(params["critic"], state)[:, 0]
            last = jnp.append(jax.nn.one_hot(action, game.options), reward[:, None], 1)
            played = entry, action, chosen(log_probs, action), value, reward
            return (tables, obs, state, last), played

        def episode(memory: Any, key: Array) -> tuple[Any, Any]:
            dealing, moves, games = random.split(key, 3)
            dealt = jax.vmap(game.reset)(random.split(dealing, GAMES))
            uniforms = random.uniform(moves, (game.segment, GAMES * seats, 1))
            luck = uniforms, random.split(games, (game.segment, GAMES))
            carried, played = lax.scan(tick, (*dealt, *memory), luck)
            return carried[2:], played

        empty = tuple(jnp.zeros((GAMES * seats, size)) for size in (WIDTH, game.options + 1))
        _, played = lax.scan(episode, empty, random.split(key, EPISODES))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), played)

    def _loss(self, params: Any, columns: Columns) -> Array:
        def step(state: Array, gates: Array) -> tuple[Array, Array]:
            return (gru(params, state, gates),) * 2

        empty = jnp.zeros((columns.action.shape[1], WIDTH))
        _, states = lax.scan(step, empty, gates_of(params, columns.entry))
        log_probs = jax.nn.log_softmax(apply(params["actor"], states))
        ratio = jnp.exp(chosen(log_probs, columns.action) - columns.behaviour_log_prob)
        clipped = jnp.clip(ratio, 1 - CLIP, 1 + CLIP)
        surrogate = jnp.minimum(ratio * columns.advantage, clipped * columns.advantage)
        entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, -1)
        critic = optax.l2_loss(apply(params["critic"], states)[..., 0], columns.target)
        return jnp.mean(critic - surrogate - self.game.entropy_weight * entropy)


if __name__ == "__main__":
    train(RecurrentPeer(), command_line(__doc__).parse_args())
