"""What the play loop and the user may expect of each built-in game."""

import numpy as np
import pytest

from sparring.envs.catalogue import BUILT_IN, load_game
from sparring.envs.randomness import act_at_random
from sparring.protocols.errors import InputError
from tests.envs.games.driving import start, step


def load(name, **options):
    if name == "roshambo":
        pytest.importorskip("pyspiel")
        options.setdefault("horizon", 20)
    return load_game(name, options)


def slow_if_compiled(name):
    compiled = name.startswith(("kitchen", "predator-prey", "overcooked"))
    return pytest.param(name, marks=[pytest.mark.slow] if compiled else [])


@pytest.fixture(params=[slow_if_compiled(name) for name in BUILT_IN], scope="module")
def game(request):
    return load(request.param)


def random_actions(batch, rng):
    act_at_random(batch.spec, batch.view, rng)
    return batch.view.action[..., 0]


def test_scripts_move_as_the_game_says_and_observations_keep_their_range(game):
    batch, rng = start(game, [*game.pools.get("train", ()), None, None]), np.random.default_rng(0)
    view, steps = batch.view, 0
    low, high = game.observation_range
    while not view.over.all():
        steps += view.turn
        over = view.over.copy()
        step(batch, *random_actions(batch, rng))
        assert not (view.moved & (over | ~view.scripted)).any()
        assert game.turn_based or (view.moved == view.scripted & ~over).all()
        assert ((low <= batch.obs) & (batch.obs <= high)).all()
    assert steps.max() == game.spec.max_steps


def test_revealed_seats_see_what_they_would_see_if_they_were_learning(game):
    pool = game.pools.get("test", [None])
    scripted, learning = start(game, pool, reveal=True), start(game, [None] * len(pool))
    step(scripted, 1)
    learning.view.action[:] = scripted.view.action
    for _ in range(1 + game.turn_based):
        step(learning)
    assert scripted.obs[1:].any() and (scripted.obs == learning.obs).all()


@pytest.mark.parametrize("name", ["kuhn", "kitchen", "predator-prey"])
def test_pools_follow_their_seed_and_sizes_and_stay_apart(name):
    pools = load(name, pool_seed=2, train_pool_size=5, eval_pool_size=3).pools
    assert (len(pools["train"]), len(pools["test"])) == (5, 3)
    assert pools["train"] != load(name).pools["train"][:5]
    assert len(set().union(*pools.values())) == sum(map(len, pools.values()))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("kuhn", {"pool_seed": 2}),
        ("kitchen", {"recipe_type": "full"}),
        ("predator-prey", {"collide_reward": True}),
    ],
)
def test_reference_scores_are_not_claimed_for_variants(name, options):
    assert load(name).limits and not load(name, **options).limits


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kuhn", {"pool_seed": -1}, "pool_seed must be from 0"),
        ("kuhn", {"train_pool_size": "many"}, "whole number"),
        ("kitchen", {"horizon": 0}, "at least 1"),
        ("kitchen", {"horizon": True}, "whole number"),
        ("kitchen", {"p": 1.5}, "from 0 to 1"),
        ("kitchen", {"visit_reward_coef": float("nan")}, "finite number"),
        ("kitchen", {"visit_reward_type": "episod"}, "Did you mean episode"),
        ("kitchen", {"rule_based_opponents": 19}, "from 1 to 18"),
        ("kitchen", {"split": "unseen", "train_pool_size": 2}, "every ingredient"),
        ("predator-prey", {"watch_tower": "no"}, "true or false"),
        ("predator-prey", {"shaped_reward": False}, "Nothing is rewarded"),
        ("predator-prey", {"watch_tower": False, "visit_reward_coef": 1}, "Turn on watch_tower"),
        ("predator-prey", {"num_agents": 2}, "from 3 to 6"),
        ("predator-prey", {"eval_pool_size": 25}, "from 1 to 24"),
        (
            "predator-prey",
            {"separate_patterns": False, "train_pool_size": 112},
            "every combination",
        ),
        ("roshambo", {"horizon": 1001}, "from 1 to 1000"),
        ("roshambo", {"split": "standard"}, "one of all, unseen"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)


@pytest.mark.parametrize(
    ("text", "seat", "message"),
    [
        ("kuhn:0.5", 1, "Write it like"),
        ("kuhn:0.5,nan", 1, "probabilities"),
        ("kuhn:0.5,0.5", 0, "only play player_1"),
        ("kitchen:", 1, "Write it like"),
        ("kitchen:0.5,0.1", 1, "Write it like"),
        ("kitchen:potato,onion", 1, "Write it like"),
        ("kitchen:potatoe,onion,0.5,0.1", 1, "Did you mean potato"),
        ("kitchen:carrot,onion,0.5,0.1", 1, "names no recipe"),
        ("kitchen:potato,onion,2,0.1", 1, "probabilities"),
        ("kitchen:potato,onion,0.5,0.1", 0, "only play the partner"),
        ("predator-prey:B,5", 1, "Write it like predator-prey:B,5,1"),
        ("predator-prey:C,5,1", 2, "one of A, B"),
        ("predator-prey:A,5,8", 1, "Each path"),
        ("roshambo:greenburg", 1, "Did you mean greenberg"),
    ],
)
def test_bad_opponents_are_refused(text, seat, message):
    with pytest.raises(InputError, match=message):
        load(text.partition(":")[0]).script(text, seat)
