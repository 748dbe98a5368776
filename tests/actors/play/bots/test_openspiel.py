"""OpenSpiel's own bots and agents as opponents."""

import numpy as np
import pyspiel
import pytest
from open_spiel.python import rl_agent
from open_spiel.python.algorithms.evaluate_bots import evaluate_bots

from sparring.protocols.errors import InputError
from tests.support import make_plan, play

HEARD = []


@pytest.fixture(autouse=True)
def nothing_heard():
    HEARD.clear()


class Listener(pyspiel.Bot):
    def __init__(self, game, player_id):
        pyspiel.Bot.__init__(self)
        self.player = player_id

    def restart_at(self, state):
        self.heard = [("restart", state.history())]
        HEARD.append(self.heard)

    def inform_action(self, state, player_id, action):
        self.heard.append(("inform", state.history(), int(player_id), action))

    def step(self, state):
        self.heard.append(("step", state.history(), self.player, state.legal_actions()[-1]))
        return state.legal_actions()[-1]


class Replay(pyspiel.Bot):
    """Makes the moves of a history, as a player and as chance."""

    def __init__(self, state, history):
        pyspiel.Bot.__init__(self)
        self.next = lambda: history[len(state.history())]

    def restart_at(self, state):
        pass

    def step(self, state):
        return self.next()

    def choice(self, outcomes, p):
        return self.next()


class Learner:
    def step(self, time_step, is_evaluation=False):
        assert is_evaluation and time_step.observations["info_state"][0] == []
        HEARD.append(time_step.last())
        if not time_step.last():
            return rl_agent.StepOutput(time_step.observations["legal_actions"][1][0], [1.0])
        return None


def compiled_mcts(game):
    evaluator = pyspiel.RandomRolloutEvaluator(1, 42)
    return pyspiel.MCTSBot(game, evaluator, 2, 200, 10, True, 42, False)


def compiled_random(player_id):
    return pyspiel.make_uniform_random_bot(player_id, 42)


def noting(observation, spiel_state):
    HEARD.append(spiel_state.history())
    return spiel_state.legal_actions()[0]


def rewards(game, bot, **settings):
    usual = {"seat": "player_0", "games_per_shard": 16, "segment_length": 0, "twin": False}
    usual |= {"levels": {}, "one_copy": False}
    spec = bot if ":" in bot else f"{__name__}:{bot}"
    plan = make_plan(game=f"openspiel/{game}", opponents=spec, **usual | settings)
    return play(plan)[0].episodes.reward


@pytest.mark.parametrize("twin", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_bot_hears_what_openspiels_own_loop_would_tell_it(twin):
    rewards("kuhn_poker", "Listener", twin=twin)
    game, episodes = pyspiel.load_game("kuhn_poker"), HEARD[-16:]
    assert len(set(map(str, episodes))) > 3
    for heard in episodes:
        state = game.new_initial_state()
        others = Replay(state, [event[-1] for event in heard[1:]])
        evaluate_bots(state, [others, Listener(game, 1)], others)
        assert heard == HEARD[-1]


@pytest.mark.parametrize(
    "bot",
    ["open_spiel.python.algorithms.mcts:MCTSBot(uct_c=2,max_simulations=30)", "compiled_mcts"],
)
def test_mcts_beats_random_play_and_repeats(bot):
    first = rewards("tic_tac_toe", bot)
    assert first.mean() < -0.3
    assert (first == rewards("tic_tac_toe", bot)).all()


def test_a_compiled_bot_with_a_fixed_seed_does_not_repeat_itself_in_each_game():
    lineup = f"player_0={__name__}:compiled_random+player_1={__name__}:noting"
    rewards("kuhn_poker(players=3)", lineup, seat="player_2")
    assert {history[3] for history in HEARD} == {0, 1}  # its first move, after the three cards


def test_an_rl_agent_gets_its_time_steps():
    assert len(rewards("kuhn_poker", "Learner")) == 16
    assert np.bincount(HEARD).tolist() == [16, 16]


def test_a_bot_is_refused_in_a_game_that_is_not_openspiels():
    with pytest.raises(InputError, match=r"Listener needs OpenSpiel's game.*openspiel/"):
        play(make_plan(game="tests.games:Guess", opponents=f"{__name__}:Listener"))
