"""OpenSpiel's games through a batch, against OpenSpiel's own loop."""

import numpy as np
import pyspiel
import pytest

from sparring.envs.catalogue import load_game
from sparring.envs.randomness import env_seed
from sparring.protocols.errors import InputError
from tests.envs.adapters.playing import play, start


@pytest.mark.parametrize(
    ("name", "args", "own_name"),
    [
        ("kuhn_poker", {}, "kuhn_poker"),
        ("openspiel/kuhn_poker", {"players": 3}, "kuhn_poker(players=3)"),
        ("openspiel/leduc_poker", {}, "leduc_poker"),
        ("openspiel/goofspiel(num_cards=4)", {}, "goofspiel(num_cards=4)"),
        ("openspiel/tiny_hanabi", {}, "tiny_hanabi"),
        ("openspiel/liars_dice", {}, "liars_dice"),
        ("openspiel/tic_tac_toe", {}, "tic_tac_toe"),
    ],
)
def test_openspiel_games_play_as_in_their_own_loop(name, args, own_name):
    own = pyspiel.load_game(own_name)
    recalls = own.get_type().provides_information_state_tensor
    for seed, episode in enumerate(play(load_game(name, args), range(20))):
        state, rng = own.new_initial_state(), np.random.default_rng(env_seed(seed))
        streams = list(episode.values())

        def move(player, state=state, streams=streams):
            see = state.information_state_tensor if recalls else state.observation_tensor
            assert streams[player].obs.pop(0) == see(player)
            (action,) = streams[player].actions.pop(0)
            assert action in state.legal_actions(player)
            return int(action)

        while not state.is_terminal():
            if state.is_chance_node():
                outcomes, chances = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(rng.choice(outcomes, p=chances))
            elif state.is_simultaneous_node():
                state.apply_actions([move(player) for player in range(len(streams))])
            else:
                state.apply_action(move(state.current_player()))
        assert [sum(stream.rewards) for stream in streams] == state.returns()
        assert not any(stream.actions for stream in streams)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("openspiel/leduc", {}, "OpenSpiel has no game 'leduc'"),
        ("openspiel/kuhn_poker", {"player": 3}, "no option player. Did you mean players"),
        ("openspiel/kuhn_poker", {"players": 1}, "cannot be made"),
        ("openspiel/mfg_garnet", {}, "played by a population"),
    ],
)
def test_what_openspiel_cannot_give_is_refused(name, args, message):
    with pytest.raises(InputError, match=message):
        load_game(name, args)


@pytest.mark.parametrize(
    "name", ["negotiation", "bridge_uncontested_bidding", "misere(game=negotiation())"]
)
def test_a_game_that_deals_for_itself_follows_the_episodes_seed(name):
    batch = load_game(f"openspiel/{name}").batch(4)
    deals = [start(batch, range(4)).obs.sum(0).tolist() for _ in range(2)]
    assert deals[0] == deals[1] and len(set(map(tuple, deals[0]))) == 4
