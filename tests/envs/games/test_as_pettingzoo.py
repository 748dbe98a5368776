import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

from sparring import make_env
from sparring.protocols.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")  # Its advice on style.

OPPONENTS = {
    "kuhn": "kuhn:0.25,0.67",
    "kitchen": "kitchen:potato,broccoli,0.236,0.0397",
    "predator-prey": "predator-prey:B,5,1",
    "roshambo": "roshambo:randbot",
}


COMPILED = [pytest.param(name, marks=pytest.mark.slow) for name in ("kitchen", "predator-prey")]


@pytest.fixture(params=["kuhn", "roshambo", *COMPILED])
def name(request):
    if request.param == "roshambo":
        pytest.importorskip("pyspiel")
    return request.param


@pytest.mark.parametrize("scripted", [False, True])
def test_pettingzoo_accepts_it(name, scripted):
    options = {"opponents": OPPONENTS[name]} if scripted else {}
    options |= {"horizon": 30} if name == "roshambo" else {}
    api_test(make_env(name, **options), num_cycles=60)
    seed_test(lambda: make_env(name, **options), num_cycles=60)
    if name != "kuhn":
        parallel_api_test(make_env(name, api="parallel", **options), num_cycles=60)
        parallel_seed_test(lambda: make_env(name, api="parallel", **options), num_cycles=60)
    assert (len(make_env(name, **options).possible_agents) == 1) == scripted


def test_the_picture_follows_the_game(name):
    env = make_env(name, OPPONENTS[name], render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    after = env.render()
    assert before.dtype == np.uint8 and before.shape == after.shape and before.shape[2] == 3
    assert (before != after).any()


def test_both_seats_of_kuhn_are_rewarded_before_they_leave():
    env, moves, rewards = make_env("kuhn"), iter([0, 1, 0]), {}
    env.reset(seed=0)
    for agent in env.agent_iter():
        _, rewards[agent], terminated, _, info = env.last()
        env.step(None if terminated else next(moves))
    assert (rewards, info) == ({"player_0": -1, "player_1": 1}, {"showdown": 0})


@pytest.mark.slow
def test_the_time_limit_truncates_and_reports_the_statistics():
    env = make_env("kitchen", OPPONENTS["kitchen"], horizon=1, api="parallel")
    env.reset(seed=0)
    _, _, *ending = env.step({"cook": 0})
    assert ending == [{"cook": False}, {"cook": True}, {"cook": {"success_rate": 0, "visits": 0}}]
    with pytest.raises(RuntimeError, match="reset"):
        env.step({})


@pytest.mark.slow
def test_only_a_new_trial_gives_the_trial_bonus_again():
    env = make_env("kitchen", visit_reward_coef=5, visit_reward_type="interaction", api="parallel")

    def bonus(**arguments):
        env.reset(**arguments)
        steps = [env.step({"cook": 3, "partner": 0})[1] for _ in range(8)]
        return round(sum(rewards["cook"] - rewards["partner"] for rewards in steps))

    assert [bonus(), bonus(), bonus(seed=1), bonus(options={"new_trial": True})] == [5, 0, 5, 5]


@pytest.mark.slow
@pytest.mark.parametrize(
    "actions", [{"cook": 6, "partner": 0}, {"cook": 0.5, "partner": 0}, {"cook": 0}]
)
def test_bad_actions_are_refused(actions):
    env = make_env("kitchen", api="parallel")
    env.reset()
    with pytest.raises(ValueError, match=r"Discrete\(6\)|one action for each"):
        env.step(actions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("kuhn",), "take turns"),
        (("kitchn",), "Did you mean kitchen"),
        (("kitchen", "random"), "Write it like kitchen:"),
        (("kitchen", None, "human"), "rgb_array"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_env(*arguments, api="parallel")
