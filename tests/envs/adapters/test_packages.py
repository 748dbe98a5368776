"""The field's games by id, against the loops of their own packages."""

import sys

import gymnasium
import numpy as np
import pyspiel
import pytest

from envs.adapters.seeding import env_seed
from envs.catalogue import load_game
from protocols.errors import InputError
from tests.envs.adapters.playing import play


@pytest.mark.parametrize(
    ("name", "args", "seeds"),
    [
        ("Foraging-8x8-2p-2f-coop-v3", {}, 3),
        ("Foraging-5x5-2p-1f-v3", {}, 12),
        ("rware-tiny-2ag-v2", {"max_steps": 60}, 2),
    ],
)
def test_tuple_games_play_as_in_their_own_loop(name, args, seeds):
    game, paid = load_game(name, args), 0
    for seed, episode in enumerate(play(game, range(seeds))):
        env, streams = gymnasium.make(name, disable_env_checker=True, **args), episode.values()
        seen, over, returns = [env.reset(seed=env_seed(seed))[0]], False, np.zeros(2)
        for actions in zip(*(stream.actions for stream in streams), strict=True):
            assert not over
            observations, rewards, over, _, _ = env.step([int(action) for (action,) in actions])
            seen.append(observations)
            returns += rewards
        assert over and [sum(stream.rewards) for stream in streams] == returns.tolist()
        assert np.array_equal([stream.obs for stream in streams], np.swapaxes(seen, 0, 1))
        timed_out = len(seen) - 1 == game.spec.max_steps and not rewards[0] + rewards[1]
        assert all(stream.truncated == timed_out for stream in streams)
        paid += returns.sum()
    assert paid or "5x5" not in name


def test_a_foraging_episode_owes_nothing_to_the_last():
    game = load_game("Foraging-5x5-4p-1f-v3", horizon=2)
    used = game.batch(20)
    play(game, range(20, 40), batch=used)
    assert play(game, range(20), batch=used) == play(game, range(20))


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
    ("name", "extra"),
    [("Foraging-99x99-2p-2f-v3", "lbforaging"), ("rware-vast-2ag-v2", "rware")],
)
def test_a_missing_package_is_named_with_its_extra(name, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        load_game(name)
