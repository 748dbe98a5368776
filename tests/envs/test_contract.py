"""What the play loop expects of every `Game`: ours, a user's own, and an adapted vector."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import sparring
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.catalogue import BUILT_IN, load_game
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import act_at_random
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec
from tests.envs.adapters.playing import play
from tests.envs.games.driving import reset, seeds, start
from tests.support import make_plan

HERE = "tests.envs.test_contract"
MODES = [mode.value for mode in gymnasium.vector.AutoresetMode]
GAMES = {
    **{name: (name, {}, 20 if name == "roshambo" else None) for name in BUILT_IN},
    "example": ("examples/games/pennies.py:Pennies", {}, None),
    **{mode: (f"{HERE}:vector", {"mode": mode}, None) for mode in MODES},
    "fixed vector": (f"{HERE}:three", {}, None),
    "short example": ("examples/games/pennies.py:Pennies", {}, 3),
}


class Walk(gymnasium.Env):
    """Lasts one to six steps, as its seed decides, and insists on its mask."""

    observation_space = gymnasium.spaces.Box(-1, 9, (2,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 7))
        return self.show()

    def show(self):
        self.mask = np.arange(3) != self.left % 3
        return np.float32([self.left, self.np_random.random()]), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action] and self.left
        self.left -= 1
        obs, info = self.show()
        return obs, 1.0, False, not self.left, info


def vector(num_envs, mode):
    return gymnasium.vector.SyncVectorEnv([Walk] * num_envs, autoreset_mode=mode)


def three():
    return vector(3, MODES[0])


def unmasked(num_envs):
    return gymnasium.make_vec("CartPole-v1", num_envs)


def is_compiled(name):
    return name.startswith(("kitchen", "predator-prey", "overcooked/"))


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * is_compiled(name)) for name in GAMES]
)
def game(request):
    return load_game(*GAMES[request.param])


def seated(game):
    return start(game, [*game.pools.get("train", ())[:6], *[None] * 4], reveal=True)


def step(game, batch, rng):
    view = batch.view
    act_at_random(game.spec, view, rng)
    view.reward[:], view.moved[:] = 0, view.turn
    batch.step()
    return view.reward.tobytes() + batch.obs.tobytes()


def test_turns_go_to_unscripted_seats_until_the_end_and_then_nothing_changes(game):
    batch, rng = seated(game), np.random.default_rng(0)
    view, steps = batch.view, 0
    while not view.over.all():
        assert (view.turn.any(0) != view.over).all() and not (view.turn & view.scripted).any()
        steps += view.turn
        over, obs = view.over.copy(), batch.obs.copy()
        step(game, batch, rng)
        assert not view.reward[:, over].any() and (batch.obs[:, over] == obs[:, over]).all()
        assert not view.moved[:, over].any() and np.isfinite(batch.obs).all()
    assert steps[:, -1].all() and steps.max() <= (game.spec.max_steps or np.inf)


def test_the_same_seeds_replay_the_same_episodes_whatever_came_before(game):
    batch = seated(game)

    def transcript(seed, moves=0):
        reset(batch, seed)
        rng, rows = np.random.default_rng(moves), [batch.obs.tobytes()]
        while not batch.view.over.all():
            rows.append(step(game, batch, rng))
        return rows

    has_luck = any(transcript(1, moves) != transcript(2, moves) for moves in range(9))
    assert has_luck == (game.spec.name not in ("suite/hideout", "suite/vault"))
    assert transcript(1) == transcript(1)


def test_a_reset_touches_only_its_own_games(game):
    batch, rng = seated(game), np.random.default_rng(0)
    while not batch.view.over.all():
        step(game, batch, rng)
    before = batch.obs.copy()
    batch.reset(np.array([1]), seeds(batch, 3)[:1])
    assert np.flatnonzero(~batch.view.over).tolist() == [1]
    assert not batch.view.truncated[:, 1].any()
    assert (batch.obs[:, ::2] == before[:, ::2]).all()


def test_a_users_opponent_can_see_and_act(game):
    batch, name = start(game, [None]), game.spec.seat_names[0]
    codec, (seen, _) = game.codec(name), batch.raw_observation(0, 0)
    assert codec.observation_space.contains(seen)
    legal = np.flatnonzero(batch.view.legal[0, 0, : codec.spec.action.options])
    last = int(legal[-1]) if len(legal) else np.full(codec.action_space.shape, 0.5)
    batch.put_raw_action(0, 0, last)
    assert (batch.view.action[0, 0] == last).all()
    with pytest.raises(ValueError, match=r"not in (Discrete|Box)"):
        batch.put_raw_action(0, 0, 99)


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_gives_whole_episodes_in_every_autoreset_mode(mode):
    for episode in play(load_game(f"{HERE}:vector", {"mode": mode}), range(8)):
        stream = episode["agent"]
        length = len(stream.actions)
        assert [obs[0] for obs in stream.obs] == list(range(length, -1, -1))
        assert sum(stream.rewards) == length and stream.truncated


def test_a_vector_that_ignores_the_reset_mask_is_refused():
    with pytest.raises(InputError, match=r"ignores options\['reset_mask'\]"):
        play(load_game(f"{HERE}:unmasked"), range(8))


def test_a_users_game_is_trained_and_tested_on_its_own_pools():
    plan = make_plan(game="examples/games/pennies.py:Pennies", history_size=4)
    assert [lineup.sources("script") for lineup in plan.test] == [{"pennies:0.2"}, {"pennies:0.8"}]
    with pytest.raises(InputError, match="pennies:heads cannot play odd"):
        make_plan(game="examples/games/pennies.py:Pennies", opponents="pennies:heads")


def counted_pennies(world_size=1):
    game = load_game("examples/games/pennies.py:Pennies").game
    make = game.batch

    def batch(width, **_):
        tables = make(width)
        tables.world = lambda games: tables.round[games, None]
        return tables

    game.batch, game.world_size = batch, world_size
    return game


def test_a_users_game_shows_a_central_critic_its_own_global_state():
    game = load_game(f"{HERE}:counted_pennies")
    batch = game.batch(3)
    batch.reset(np.arange(3), seeds(batch, 0))
    batch.step()
    world = batch.world(np.array([2, 0]))
    assert game.world_size == 1 and world.dtype == np.float32 and world.tolist() == [[1], [1]]


def test_a_global_state_of_another_size_than_declared_is_refused():
    batch = load_game(f"{HERE}:counted_pennies", {"world_size": 2}).batch(3)
    with pytest.raises(InputError, match="pennies: world_size is 2"):
        batch.world(np.arange(3))


@pytest.mark.slow
def test_a_batched_game_is_refused_a_process_for_each_copy():
    with pytest.raises(InputError, match="Leave out --one-copy"):
        load_game(
            "examples/games/pennies.py:Pennies", adapter_options=AdapterOptions(one_copy=True)
        )


def scored_pennies():
    game = load_game("examples/games/pennies.py:Pennies").game
    game.spec = replace(game.spec, statistics=("score",))
    return game


def test_an_episode_that_a_horizon_truncates_keeps_no_metric_of_the_one_before():
    batch = load_game(f"{HERE}:scored_pennies", horizon=1).batch(2)
    batch.view.statistics[:] = 7
    batch.reset(np.arange(2), seeds(batch, 0))
    batch.step()
    assert batch.view.over.all() and not batch.view.statistics.any()


class Lamp(Game):
    """One look at a picture."""

    spec = GameSpec(
        "lamp", (SeatSpec("eye", ObservationSpec(0, ((8, 8, 1),)), ActionSpec((2,))),), max_steps=1
    )

    def batch(self, width, **_):
        return Lamps(self.spec, width)


class Lamps(Batch):
    def reset(self, games, seeds):
        self.view.turn[:, games] = True

    def step(self):
        self.view.over |= self.view.turn[0]


@pytest.mark.slow
def test_the_agent_of_a_batched_game_with_pictures_acts_on_its_rows(tmp_path):
    sparring.train(out=tmp_path, game=f"{HERE}:Lamp", steps=64, actors=0, metrics_port=0)
    agent = sparring.load_agent(tmp_path)
    agent.reset()
    assert agent.act(np.full(64, 200, np.uint8)) in (0, 1)
