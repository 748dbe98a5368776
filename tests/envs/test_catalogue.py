"""Loading a game by its name, and the messages for a wrong name, argument or factory."""

import subprocess
import sys

import pytest

from sparring.envs.catalogue import load_game
from sparring.protocols.errors import InputError, UserCodeError
from tests.envs.adapters.playing import TAXI, play

FACTORIES = """
import gymnasium
from pettingzoo.utils import BaseWrapper, parallel_to_aec
from pettingzoo.utils.conversions import aec_to_parallel_wrapper, turn_based_aec_to_parallel
from tests import games

shared = games.Bandit()

def sized(steps): return games.TimeLimit(steps=steps)
def forwarding(**options): return games.TimeLimit(**options)
def raising(): return {}["level"]
def nothing(): pass
def vector(): return gymnasium.make_vec("CartPole-v1", 2)
def same(): return shared
def converted_to_aec(): return parallel_to_aec(games.EarlyExit())
def converted_to_parallel(): return turn_based_aec_to_parallel(games.Tolls())
def cycles(): return aec_to_parallel_wrapper(BaseWrapper(parallel_to_aec(games.Guess())))

class Nameless(games.Bandit):
    possible_agents = ()

class Numbered(games.Bandit):
    possible_agents = (0, 1)

class Stranger(games.Bandit):
    def arrivals(self): return ["ghost"]

class OldStep(games.TimeLimit):
    def step(self, action): return super().step(action)[:4]

class NoDeadStep(games.Duel):
    def _was_dead_step(self, action): pass

class Abrupt(games.Duel):
    def step(self, action):
        super().step(action)
        if self.t == 2:
            self.agents = []
"""


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    path = tmp_path_factory.mktemp("project") / "mine.py"
    path.write_text(FACTORIES)
    return lambda name, **args: load_game(f"{path}:{name}", args)


@pytest.mark.parametrize(
    ("name", "full_id"),
    [
        ("classic/rps-v2", "classic/rps-v2"),
        ("rps_v2", "classic/rps-v2"),
        ("mpe/simple_spread", "mpe/simple_spread-v4"),
        ("simple_spread_v4", "mpe/simple_spread-v4"),
        ("CartPole", "CartPole-v1"),
        ("Taxi", TAXI),
        ("gymnasium.envs:FrozenLake-v1", "FrozenLake-v1"),
    ],
)
def test_part_of_an_id_is_enough(name, full_id):
    assert load_game(name).spec.name == full_id


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("simple_spread_v2", {}, "Today's id is mpe/simple_spread-v4"),
        ("leduc_holdem_v3", {}, "Today's id is classic/leduc_holdem-v4"),
        ("Taxi-v2", {}, f"Today's id is {TAXI}"),
        ("waterworld_v4", {}, "no longer has waterworld"),
        ("khun", {}, "Did you mean kuhn"),
        ("cartpole", {}, "Did you mean CartPole-v1"),
        ("mpe/rps", {}, "Did you mean classic/rps-v2"),
        ("", {}, "Name kuhn, .* or file.py:factory"),
        ("mine.py", {}, "mine.py:FACTORY"),
        ("kuhn", {"pool_sed": 1}, "no option pool_sed. Did you mean pool_seed"),
        ("rps", {"max_cycle": 3}, "no option max_cycle. Did you mean max_cycles"),
        ("CartPole", {"gravity": 1}, "no option gravity. It has sutton_barto_reward"),
        ("rps", {"num_actions": 4}, "cannot be made with num_actions=4"),
        ("tests.games:Ragged", {}, r"games:Ragged: agent's observation\['cards'\] is Sequence"),
    ],
)
def test_a_wrong_name_or_argument_gets_one_clear_message(name, args, message):
    with pytest.raises(InputError, match=message):
        load_game(name, args)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("sized", {}, "needs steps. Add --game-arg steps=VALUE"),
        ("sized", {"step": 2}, "no option step. Did you mean steps"),
        ("forwarding", {"step": 2}, "no option step. Did you mean steps"),
        ("nothing", {}, "returned None. Return a PettingZoo"),
        ("vector", {}, "reset_mask"),
        ("shared", {}, "Name a function or class"),
        ("same", {}, "returns the same game each time"),
        ("Nameless", {}, "possible_agents is missing or empty"),
        ("Stranger", {}, "step 0: 'ghost' is not among possible_agents"),
        ("OldStep", {}, r"step returned something other than \(observation, reward, terminated"),
        ("NoDeadStep", {}, "a is selected again after its dead step"),
    ],
)
def test_a_wrong_factory_gets_one_clear_message(mine, name, args, message):
    with pytest.raises(InputError, match=f"mine.py:{name}.*{message}"):
        play(mine(name, **args), range(2))


def test_a_factory_that_raises_shows_its_traceback(mine):
    with pytest.raises(UserCodeError, match=r"(?s)factory .*mine.py:raising.*KeyError: 'level'"):
        mine("raising")


def test_a_factory_gets_its_arguments(mine):
    assert len(play(mine("sized", steps=7))[0]["agent"].actions) == 7


def test_agents_need_not_be_strings(mine):
    assert list(play(mine("Numbered"))[0]) == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("converted_to_aec", "EarlyExit"),
        ("converted_to_parallel", "Tolls"),
        ("cycles", "Guess"),
        ("Abrupt", "Duel"),
    ],
)
def test_another_form_of_a_game_plays_the_same(mine, name, original):
    assert play(mine(name), range(4)) == play(load_game(f"tests.games:{original}"), range(4))


def python(code):
    command = [
        sys.executable,
        "-c",
        f"import sys\nfrom sparring.envs.catalogue import load_game\n{code}",
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_built_in_games_load_lightly_and_others_silently():
    result = python(
        "load_game('kuhn')\n"
        "assert not {'gymnasium', 'pettingzoo'} & sys.modules.keys()\n"
        "load_game('rps')\n"
        "assert 'pygame' in sys.modules and 'mpe2' not in sys.modules"
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


@pytest.mark.slow
def test_a_missing_extra_names_the_install_command():
    result = python(
        "sys.modules['pygame'] = sys.modules['mpe2'] = None\n"
        "for name in 'tictactoe', 'simple_spread', 'mpe/simple_tag-v4':\n"
        "    try: load_game(name)\n"
        "    except ValueError as error: print(error)"
    )
    assert result.stdout.count("pip install '.[games]'") == 3, result.stdout + result.stderr
