"""The games that are kept, and what can be learned from them."""

import numpy as np
import pandas as pd
import pytest

import sparring
from sparring.learner.storage.play_folder import read_trials
from tests.people import served, synchronous
from tests.support import command, train

pytestmark = pytest.mark.slow


def replayed(run, record, steps, *, forgetful=False):
    """The moves that `load_agent` makes when it is shown the recorded observations."""
    [(seat, seed)] = record.agent_seeds.items()
    agent, moves = sparring.load_agent(run, seat, seed=seed), []
    for _, episode in steps.groupby("trial_episode"):
        reward = episode.early_reward.iloc[0]
        for step in episode[episode.acted].itertuples():
            moves.append(agent.act(step.obs, reward))
            reward = step.rewards - step.early_reward
        agent.act(episode.new_obs.iloc[-1], reward, terminated=True)
        if forgetful:
            agent.reset()
    return moves


@pytest.mark.parametrize("expectations", [False, True])
@synchronous
async def test_load_agent_repeats_the_moves_of_a_recorded_trial(out, lively_kuhn, expectations):
    rng = np.random.default_rng(0)
    options = {"episodes": 40, "expectations": expectations, "settings": {"seed": 1}}
    async with served(out, lively_kuhn, **options) as play:
        await (await play.person()).play_trial(lambda _: [int(rng.integers(2))])
    [record], steps = read_trials(out), pd.read_parquet(out / "agents")
    moves = steps.actions[steps.acted].tolist()
    assert len(moves) >= 40 and set(moves) == {0, 1}
    assert replayed(lively_kuhn, record, steps) == moves
    assert replayed(lively_kuhn, record, steps, forgetful=True) != moves  # So the history counts.


@synchronous
async def test_the_persons_steps_are_kept_as_they_were_played(out):
    moves = iter([0, 1, 1, 1, 0, 0])
    options = {"settings": {"game": "tests.games:Tolls"}, "seat": "b", "episodes": 2}
    async with served(out, "random", **options) as play:
        await (await play.person()).play_trial(lambda _: [next(moves)])
    people, agents = pd.read_parquet(out / "people"), pd.read_parquet(out / "agents")
    assert people.actions.tolist() == [0, 1, 1, 1, 0, 0]
    assert people.rewards.tolist() == [21, 11, 1] * 2
    assert np.concatenate(people.obs).tolist() == [1, 3, 5] * 2
    assert people.terminateds.tolist() == [False, False, True] * 2
    assert people.action_logp.isna().all() and np.allclose(agents.action_logp, np.log(0.5))
    assert (set(people.agent_id), set(agents.agent_id), people.eps_id.nunique()) == (
        {"b"},
        {"a"},
        2,
    )


@synchronous
async def test_a_person_is_cloned_trained_with_and_estimated_against(out, guesser, monkeypatch):
    monkeypatch.setattr("sparring.learner.offline.clone.MIN_STEPS", 50_000)
    async with served(out, guesser, settings={"seed": 1}) as play:
        person = await play.person()
        for _ in range(3):
            await person.play_trial(lambda _: [1])
            await person.go_on()
    summary = sparring.clone(out, out="clone")
    assert summary["updates"] < 100  # though 12 steps are far from a batch
    assert sparring.load_agent("clone", "hider", greedy=True).act(2) == 1

    options = {"game": "tests.games:Guess", "seat": "guesser", "steps": 2000, "evaluators": 0}
    train("trained", opponents="clone", games_per_shard=32, **options)
    assert sparring.load_agent("trained", greedy=True).act(2) == 1

    # The logged agent's own weights are all 1, so its estimate is the mean of what it earned.
    earned = pd.read_parquet(out / "agents").rewards.mean()
    result = sparring.estimate(guesser, out, estimators="is")
    assert result["estimates"]["is"]["value"] == pytest.approx(earned, abs=1e-4)


@synchronous
async def test_a_watched_trial_keeps_only_the_agents_steps(out, guesser, capfd, monkeypatch):
    monkeypatch.setattr("sparring.learner.browser.visit.WATCHED_ENDING_S", 0)
    async with served(out, guesser, watch=True, rate=60) as play:
        person = await play.person()
        state = await person.play_trial()
        assert "refused" in await person.move(0)
    assert pd.read_parquet(out / "agents").rewards.tolist() == state["scores"]
    status, _, err = command(capfd, "clone", out)
    assert status == 2 and f"name {out / 'agents'}" in err


@synchronous
async def test_a_folder_takes_one_server_and_one_game(out):
    tolls, duel = {"game": "tests.games:Tolls"}, {"game": "tests.games:Duel"}

    async def refusal(folder, settings):
        with pytest.raises(sparring.InputError) as error:
            async with served(folder, "random", settings=settings):
                pass
        return str(error.value)

    async with served(out, "random", settings=tolls, episodes=1) as play:
        await (await play.person()).play_trial()
        assert "Another command is writing" in await refusal(out, tolls)
    assert "differ from these in: game" in await refusal(out, duel)
    assert "holds something else" in await refusal(out.parent, tolls)
