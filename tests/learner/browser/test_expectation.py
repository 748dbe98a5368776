import numpy as np
import pytest

from sparring.learner.browser.expectation import Probe
from sparring.protocols.specs import ActionSpec
from tests.people import served, synchronous


def test_the_probe_recovers_chances_and_values_and_respects_the_mask():
    rng = np.random.default_rng(0)
    inputs = rng.integers(2, size=(20_000, 2)).astype(np.float32)
    differ = inputs[:, 0] != inputs[:, 1]  # No linear function of the inputs gives this.
    choice = np.where(differ, 2, rng.random(len(inputs)) < 0.25)
    moves = np.c_[choice, inputs[:, 0] - 0.5].astype(np.float32)
    probe = Probe.fit(ActionSpec((3,), 1), inputs, moves, rng)

    legal = np.array([[1, 1, 1], [1, 1, 1], [0, 1, 1]], bool)
    chances, values = probe.predict(np.float32([[0, 1], [1, 1], [0, 0]]), legal)
    assert chances == pytest.approx(np.array([[0, 0, 1], [0.75, 0.25, 0], [0, 1, 0]]), abs=0.02)
    assert values[:, 0] == pytest.approx([-0.5, 0.5, -0.5], abs=0.01)


@pytest.mark.slow
@synchronous
async def test_the_agent_comes_to_expect_the_move_that_the_person_keeps_to(
    out, guesser, monkeypatch
):
    monkeypatch.setattr("sparring.learner.browser.expectation.SAMPLES", 2000)
    async with served(out, guesser, expectations=True) as play:
        for habit in (0, 1):
            expected = []

            def choose(state, habit=habit, expected=expected):
                expected.append(state["expectation"]["choices"][0][habit])
                return [habit]

            await (await play.person()).play_trial(choose)
            assert expected[0] == pytest.approx(0.5, abs=0.15) and min(expected[1:]) > 0.9
