"""How the generated partners of a stored run behave at the table."""

import numpy as np
import pytest

import sparring
from sparring.actors.partners.generator import ORDER_CHANCE
from sparring.actors.play.arena import Arena
from sparring.actors.play.generated_player import GeneratedPlayer
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import PlayerFactory
from sparring.learner.evaluation.planning import encode_opponents, plan_saved_test
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.partners import Sample, stages_of
from tests.learner.training.test_generated import MEET, TINY
from tests.support import train


def partners_moves(run, opponents, games, episodes):
    """[turns, games] the second seat's moves. The games take turns among the `opponents`."""
    checkpoint = read_checkpoint(run)
    plan = plan_saved_test(checkpoint, {"opponents": opponents})
    factory = PlayerFactory(NetworkPlayer)
    factory.use_weights(checkpoint.weights, encode_opponents(plan))
    lineups = [lineup for lineup in plan.test if lineup.learning[0]]
    arena, moves = Arena(plan.game, plan.game.batch(games), factory, episodes), []
    arena.start(lineups, (np.arange(games) % len(lineups))[:, None].repeat(episodes, 1))
    arena.on_moves = lambda: moves.append(arena.view.action[1, :, 0].astype(int))
    while arena.running:
        arena.tick(np.random.default_rng(len(moves)))
    return np.array(moves)


@pytest.mark.slow
def test_novices_play_by_earlier_weights_and_the_heedless_overlook_the_others(tmp_path):
    rounds = {"game_args": {"max_cycles": 3}}
    sparring.pool(generated=10, out=tmp_path, actors=0, steps=40_000, **MEET, **rounds)
    weights = read_checkpoint(tmp_path / "partners.ckpt").weights
    assert Sample.read(weights, "guest_0").moved_by_others.all()
    last, *earlier = stages_of(weights, weights.policy_of_seat["guest_0"])
    assert len(earlier) == 2 and all(stage.keys() == last.keys() for stage in earlier)

    opponents = [f"{tmp_path}/partners.ckpt:goal"]
    train(tmp_path / "agent", **TINY, **rounds, opponents=opponents, evaluators=0)

    def favourite_share(kind):
        """How often a partner takes its favourite café."""
        names = [f"{tmp_path}/partners.ckpt:{kind}-{number}" for number in range(20)]
        moves = partners_moves(tmp_path / "agent", names, games=20, episodes=30)
        return np.mean([np.bincount(own).max() / len(own) for own in moves.T])

    assert favourite_share("novice") < favourite_share("convention") - 0.05


@pytest.mark.slow
def test_in_play_members_shuffle_the_foods_and_the_heedless_misplace_the_other(
    tmp_path, monkeypatch
):
    game = {"game": "Foraging-8x8-2p-2f-coop-v3", "history_size": 2, "hidden": [16]}
    train(tmp_path, **game, steps=10_000, games_per_shard=40, evaluators=0, test_pass=1)
    views, seen = [], GeneratedPlayer._seen

    def spying(player, slots):
        views.append((player.obs[slots], seen(player, slots)))
        return views[-1][1]

    def misread(kind):
        """For the foods, its own place and the other's: in how many steps each is not the truth."""
        views.clear()
        names = [f"generated:{kind}-{number}" for number in range(200)]
        partners_moves(tmp_path, names, games=200, episodes=2)
        truth, read = np.concatenate(views, 1)[..., :12]
        assert (np.sort(truth[:, :6]) == np.sort(read[:, :6])).all()
        return [part.any(1).mean() for part in np.split(truth != read, [6, 9], 1)]

    monkeypatch.setattr(GeneratedPlayer, "_seen", spying)
    foods, own, other = misread("convention")
    assert foods == pytest.approx(ORDER_CHANCE / 2, abs=0.1) and own == other == 0
    _, own, other = misread("heedless")
    assert own == 0 and other > 0.8


@pytest.mark.slow
def test_a_numbered_partner_is_the_same_in_every_trial_and_a_switching_one_changes(tmp_path):
    train(tmp_path, **TINY)

    def plays(name):
        """The café that the partner takes most in each episode of a trial, over many trials."""
        moves = partners_moves(tmp_path, [f"generated:{name}"], games=30, episodes=4)
        return [int(np.bincount(episode).argmax()) for episode in moves]

    def changes(kind):
        return [np.count_nonzero(np.diff(plays(f"{kind}-{number}"))) for number in range(9)]

    assert len({plays(f"script-{number}")[0] for number in range(9)}) == 3
    assert sorted(changes("script"))[6] == 0 and changes("switching").count(1) >= 3
