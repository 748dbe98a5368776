"""The built-in games' scenes, which are drawn from a seat's observation alone."""

import json

import numpy as np
import pytest

from sparring.envs.catalogue import BUILT_IN, load_game
from sparring.envs.compiled import with_strangers
from sparring.envs.randomness import act_at_random, start_trials
from sparring.envs.scene import Drawing
from sparring.learner.browser.presenter import Presenter

FORAGING = "Foraging-8x8-2p-2f-coop-v3", "Foraging-2s-10x10-3p-3f-v3"


def scenes(name, steps=40, seed=0):
    """Yield each seat and its scene, at its turns and at the end of an episode of random play."""
    game, rng = with_strangers(load_game(name)), np.random.default_rng(seed)
    presenter = Presenter(game, show_game=False)
    batch = presenter.open_batch(1000)
    start_trials(batch, np.arange(1), rng)
    for _ in range(steps):
        for seat in np.flatnonzero(batch.view.turn[:, 0] | batch.view.over[0]).tolist():
            yield game.spec.seats[seat], presenter.scene(batch, seat)
        if batch.view.over[0]:
            return
        act_at_random(game.spec, batch.view, rng)
        batch.step()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BUILT_IN, *FORAGING])
def test_every_seat_has_words_rules_and_a_name_for_each_move(name):
    found = list(scenes(name))
    assert found
    for seat, scene in found:
        assert scene.text and scene.rules
        assert len(scene.actions) >= seat.action.options + seat.action.reals
        assert len(set(filter(None, scene.keys))) == len(list(filter(None, scene.keys)))
        if not name.startswith("suite/"):
            assert json.dumps(scene.picture.shapes, allow_nan=False)
            assert (
                bool(scene.rate) == (name not in ("kuhn", "roshambo")) == (scene.idle is not None)
            )


@pytest.mark.slow
def test_a_kuhn_player_sees_one_card_until_a_showdown():
    for seed in range(30):
        for _, scene in scenes("kuhn", seed=seed):
            faces = [shape[-1] for shape in scene.picture.shapes if shape[-1] in ("J", "Q", "K")]
            is_showdown = "beats" in scene.text or "loses to" in scene.text
            assert len(set(faces)) == len(faces) == 1 + is_showdown
            if is_showdown:
                assert ("beats" in scene.text) == ("JQK".index(faces[0]) > "JQK".index(faces[1]))


def test_a_drawing_takes_numpys_numbers_and_colours_as_three_numbers():
    drawing = Drawing(np.int64(4), 2, (255, 0, 16))
    drawing.box(np.float32([1, 1]), (2, 1), np.uint8([1, 2, 3]))
    assert drawing.background == "#ff0010"
    assert json.dumps(drawing.shapes) == '[["box", 0.0, 0.5, 2.0, 1.0, 0.0, "#010203", null]]'
