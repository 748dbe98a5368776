"""The new games follow PettingZoo's API, and history pays in each."""

import pytest
from pettingzoo import ParallelEnv
from pettingzoo.test import api_test, parallel_api_test

from benchmarks.new_games import GAMES

each_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)


@each_game
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")  # Its advice on names and spaces.
def test_the_game_follows_pettingzoos_api(game):
    env = game.Game()
    (parallel_api_test if isinstance(env, ParallelEnv) else api_test)(env, num_cycles=20)


@each_game
def test_the_informed_player_beats_the_best_play_without_history(game):
    assert game.knows_the_kind(trials=50) > 1.1 * game.no_history() + 0.05
