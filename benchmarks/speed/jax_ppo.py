"""The JAX peer: PPO with the game compiled into the update, on JaxMARL's or gymnax's games.

python -m benchmarks.speed.jax_ppo GAME FOLDER [--seed 1] [--cache FOLDER]

It needs an environment of its own (jax-requirements.txt), and imports nothing of Sparring's. It
trains until SIGTERM, and writes FOLDER/metrics.jsonl as `sparring train` does. Its tests are the
episodes of its last few updates, so they cost it neither steps nor a second compilation.

Axes: T steps, B games, S seats.
"""

import argparse
import json
import time
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

HIDDEN, GAMES, CLIP = (64, 64), 128, 0.2
TESTED_UPDATES = 4
OPTIMISER = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam(eps=1e-5))

Network = list[dict[str, Array]]


class Tables(NamedTuple):
    state: Any
    obs: Array  # [B, S, O]
    earned: Array  # [B] so far, by the mean seat


class Outcome(NamedTuple):
    reward: Array  # [S]
    terminated: Array
    truncated: Array


class Spread:
    """An update plays whole episodes, which spares JaxMARL's reset in every step."""

    options, segment, minibatches, planned_steps = 5, 25, 8, 12e6
    learning_rate, discount, trace_decay, entropy_weight = 3e-3, 0.9, 0.8, 0.01
    resets_itself = False

    def __init__(self) -> None:
        import jaxmarl

        self.env = jaxmarl.make("MPE_simple_spread_v3")

    def reset(self, key: Array) -> tuple[Any, Array]:
        obs, state = self.env.reset(key)
        return state, self._by_seat(obs)

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Any, Array, Outcome]:
        moves = {agent: actions[seat] for seat, agent in enumerate(self.env.agents)}
        obs, state, rewards, _, _ = self.env.step_env(key, state, moves)
        over = state.step == self.segment  # as in PettingZoo; JaxMARL would play one more
        return state, self._by_seat(obs), Outcome(self._by_seat(rewards), jnp.bool(False), over)

    def _by_seat(self, values: dict[str, Array]) -> Array:
        return jnp.array([values[agent] for agent in self.env.agents])


class CartPole:
    options, segment, minibatches, planned_steps = 2, 32, 4, 12e6
    learning_rate, discount, trace_decay, entropy_weight = 2e-3, 0.99, 0.95, 0.003
    resets_itself = True

    def __init__(self) -> None:
        import gymnax

        self.env, self.params = gymnax.make("CartPole-v1")

    def reset(self, key: Array) -> tuple[Any, Array]:
        obs, state = self.env.reset(key, self.params)
        return state, obs[None]

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Any, Array, Outcome]:
        obs, state, reward, *flags, _ = self.env.step(key, state, actions[0], self.params)
        return state, obs[None], Outcome(reward[None], *flags)


Game = Spread | CartPole
KINDS = {"simple_spread": Spread, "cartpole": CartPole}


class Rows(NamedTuple):
    """[T, B, S, ...], or [N, ...] in a minibatch."""

    obs: Array
    action: Array
    behaviour_log_prob: Array
    advantage: Array
    target: Array


def network(key: Array, inputs: int, outputs: int, last_scale: float) -> Network:
    sizes, layers = (inputs, *HIDDEN, outputs), []
    for depth in range(len(sizes) - 1):
        scale = (last_scale if depth == len(HIDDEN) else 1) * sizes[depth] ** -0.5
        weight = scale * random.normal(random.fold_in(key, depth), sizes[depth : depth + 2])
        layers.append({"weight": weight, "bias": jnp.zeros(sizes[depth + 1])})
    return layers


def apply(layers: Network, obs: Array) -> Array:
    x = obs.reshape(-1, obs.shape[-1])  # XLA's products are fastest on plain matrices.
    for depth, layer in enumerate(layers):
        x = (jnp.tanh(x) if depth else x) @ layer["weight"] + layer["bias"]
    return x.reshape(*obs.shape[:-1], -1)


def descend(loss: Any, learner: Any, minibatches: Any, game: Any, number: int, steps: int) -> Any:
    """Return the weights and moments after update `number`, which learns from so many `steps`."""
    rate = game.learning_rate * jnp.maximum(1 - number * (steps / game.planned_steps), 0)

    def learn(learner: Any, minibatch: Any) -> tuple[Any, None]:
        params, moments = learner
        direction, moments = OPTIMISER.update(jax.grad(loss)(params, minibatch), moments)
        return (jax.tree.map(lambda p, d: p - rate * d, params, direction), moments), None

    return lax.scan(learn, learner, minibatches)[0]


def chosen(log_probs: Array, action: Array) -> Array:
    """Without a gather, whose gradient is slow on a CPU."""
    return jnp.where(jnp.arange(log_probs.shape[-1]) == action[..., None], log_probs, 0).sum(-1)


class Peer:
    def __init__(self, game: Game) -> None:
        self.game = game

    def start(self, key: Array) -> tuple[Any, Any, Tables | None]:
        keys = random.split(key, 3)
        tables = self._deal(keys[0])
        inputs = tables.obs.shape[-1]
        params = {
            "actor": network(keys[1], inputs, self.game.options, 0.01),
            "critic": network(keys[2], inputs, 1, 1),
        }
        return params, OPTIMISER.init(params), tables if self.game.resets_itself else None

    def update(self, carried: Any, key: Array, number: int) -> tuple[Any, Array]:
        """Also the steps played, and the number and total return of the episodes that ended."""
        (params, moments, tables), game = carried, self.game
        dealing, playing = random.split(random.fold_in(key, number))
        tables, played = self._play(params, tables or self._deal(dealing), playing)
        obs, action, log_prob, outcome, returns = played
        advantage, target = self._advantages(params, obs, tables.obs, outcome)

        # A minibatch is some of the games, which are independent, so nothing is shuffled.
        minibatches = jax.tree.map(
            lambda x: jnp.moveaxis(x, 1, 0).reshape(game.minibatches, -1, *x.shape[3:]),
            Rows(obs, action, log_prob, advantage, target),
        )
        learner = descend(self._loss, (params, moments), minibatches, game, number, action.size)
        episodes = (outcome.terminated | outcome.truncated).sum()
        counts = jnp.array([action.size, episodes, returns.sum()])
        return (*learner, tables if game.resets_itself else None), counts

    def _deal(self, key: Array) -> Tables:
        return Tables(*jax.vmap(self.game.reset)(random.split(key, GAMES)), jnp.zeros(GAMES))

    def _play(self, params: Any, tables: Tables, key: Array) -> tuple[Tables, Any]:
        def tick(tables: Tables, luck: tuple[Array, Array]) -> tuple[Tables, Any]:
            log_probs = jax.nn.log_softmax(apply(params["actor"], tables.obs))
            below = jnp.cumsum(jnp.exp(log_probs), -1)[..., :-1]
            action = (luck[0] > below).sum(-1)  # One draw a move is cheaper than Gumbel noise.
            state, obs, outcome = jax.vmap(self.game.step)(luck[1], tables.state, action)
            earned = tables.earned + outcome.reward.mean(1)
            returns = jnp.where(outcome.terminated | outcome.truncated, earned, 0)
            played = tables.obs, action, chosen(log_probs, action), outcome, returns
            return Tables(state, obs, earned - returns), played

        moves, games = random.split(key)
        shape = (self.game.segment, *tables.obs.shape[:2], 1)
        return lax.scan(
            tick, tables, (random.uniform(moves, shape), random.split(games, shape[:2]))
        )

    def _advantages(
        self, params: Any, obs: Array, last_obs: Array, outcome: Outcome
    ) -> tuple[Array, Array]:
        """Standardised GAE, and the critic's targets. Values are in units of reward a step."""
        game, values = (
            self.game,
            apply(params["critic"], jnp.append(obs, last_obs[None], 0))[..., 0],
        )
        now, later = values[:-1], values[1:]
        terminated, truncated = outcome.terminated[..., None], outcome.truncated[..., None]
        if game.resets_itself:  # The terminal observation is lost.
            later = jnp.where(terminated, 0, jnp.where(truncated, now, later))
        errors = (1 - game.discount) * outcome.reward + game.discount * later - now
        decays = jnp.where(terminated | truncated, 0, game.discount * game.trace_decay)

        def earlier(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            return (step[0] + step[1] * total,) * 2

        _, gains = lax.scan(earlier, jnp.zeros_like(now[0]), (errors, decays), reverse=True)
        return (gains - gains.mean()) / (gains.std() + 1e-8), now + gains

    def _loss(self, params: Any, rows: Rows) -> Array:
        log_probs = jax.nn.log_softmax(apply(params["actor"], rows.obs))
        ratio = jnp.exp(chosen(log_probs, rows.action) - rows.behaviour_log_prob)
        clipped = jnp.clip(ratio, 1 - CLIP, 1 + CLIP)
        surrogate = jnp.minimum(ratio * rows.advantage, clipped * rows.advantage)
        entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, -1)
        critic = optax.l2_loss(apply(params["critic"], rows.obs)[:, 0], rows.target)
        return jnp.mean(critic - surrogate - self.game.entropy_weight * entropy)


def train(peer: Any, arguments: argparse.Namespace) -> None:
    if arguments.cache:
        jax.config.update("jax_compilation_cache_dir", arguments.cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    key, folder = random.key(arguments.seed), arguments.folder
    carried = jax.jit(peer.start)(key)
    # Compiled by hand, or the second call would compile again once weak types have settled.
    update = jax.jit(peer.update).lower(carried, key, 0).compile()
    steps, episodes, total = 0, 0.0, 0.0
    folder.mkdir(parents=True)
    with (folder / "metrics.jsonl").open("w", buffering=1) as file:
        for number in count():
            carried, counts = update(carried, key, number)
            played, ended, returns = counts.tolist()
            steps, episodes, total = steps + int(played), episodes + ended, total + returns
            row = {"kind": "update", "steps": steps, "wall_s": time.perf_counter()}
            print(json.dumps(row), file=file)
            if (number + 1) % TESTED_UPDATES == 0 and episodes:
                print(json.dumps(row | {"kind": "test", "reward": total / episodes}), file=file)
                episodes = total = 0.0


def command_line(doc: str | None, games: Collection[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc)
    if games:
        parser.add_argument("game", choices=games)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cache", help="for what XLA compiles; by default JAX keeps nothing")
    return parser


if __name__ == "__main__":
    given = command_line(__doc__, KINDS).parse_args()
    train(Peer(KINDS[given.game]()), given)
