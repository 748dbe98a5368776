import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten

from sparring.envs.scene import Scene
from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.browser.controls import REPEAT_AFTER_S, Controls, Keyboard
from sparring.learner.browser.messages import Refusal


def make(space):
    codec = SeatCodec("seat", Discrete(2), space)
    return Controls(codec), codec, np.ones(codec.spec.action.options, bool)


def buttons(space, scene, illegal=()):
    controls, _, legal = make(space)
    legal[list(illegal)] = False
    [choice] = controls.to_page(scene, legal)["choices"]
    return [(option["name"], option["key"], option["legal"]) for option in choice["options"]]


@pytest.mark.parametrize(
    ("space", "sent", "played"),
    [
        (Discrete(3, start=5), [2], 7),
        (MultiDiscrete([2, 3]), [1, 2], [1, 2]),
        (MultiBinary(2), [0, 1], [0, 1]),
        (Box(np.float32([0, -5]), np.float32([10, 0.7])), [2.5, 0.7], [2.5, 0.7]),
        (Box(-np.inf, np.inf, (1,)), [-40], [-40]),
        (Box(0, np.inf, (1,)), [40], [40]),
        (Box(3, 3, (1,)), [3], [3]),
        (Box(0, 1000, (1,), np.int64), [731], [731]),
        (Tuple((Box(0, 2, (1,)), Discrete(4))), [3, 0.5], ([0.5], 3)),
        (Dict(say=Discrete(2), go=Box(0, 2, (1,))), [1, 1.5], {"say": 1, "go": [1.5]}),
    ],
    ids=str,
)
def test_the_game_gets_what_the_person_set(space, sent, played):
    controls, codec, legal = make(space)
    action = codec.decode(controls.to_row(sent, legal))
    assert space.contains(action)
    assert flatten(space, action) == pytest.approx(flatten(space, played), abs=1e-5)


def test_a_value_beyond_its_bounds_is_refused():
    controls, _, legal = make(Box(0, 10, (1,)))
    with pytest.raises(Refusal, match="from 0 to 10"):
        controls.to_row([10.1], legal)


def test_buttons_have_the_games_numbers_or_names_and_keys():
    assert buttons(Discrete(2, start=1), Scene(), [0]) == [("1", "1", False), ("2", "2", True)]
    for names, keys in ((["pass", "bet 1"], ["1", "2"]), (["x0", "x1"], ["0", "1"])):
        assert [key for _, key, _ in buttons(Discrete(2), Scene(actions=names))] == keys
    named = Scene(actions=["hit", "stand"])
    assert buttons(Discrete(2), named) == [("hit", "1", True), ("stand", "2", True)]
    assert buttons(Discrete(2), named._replace(keys="hs")) == [
        ("hit", "h", True),
        ("stand", "s", True),
    ]


def test_of_many_options_only_the_legal_ones_are_listed():
    assert buttons(Discrete(5000), Scene(), range(4999)) == [("4999", "", True)]


def test_an_illegal_held_move_becomes_the_idle_one_or_the_first_legal():
    controls, _, _ = make(Discrete(4))
    legal, held = np.array([0, 1, 0, 1], bool), np.float32([2])
    assert [controls.nearest_legal(held, legal, idle)[0] for idle in (3, 0, None)] == [3, 1, 1]


def test_a_tap_is_played_once_and_a_held_key_repeats():
    keyboard = Keyboard(has_idle=True)
    keyboard.press("up", 0, hold=True)
    keyboard.release()
    keyboard.press("left", 0.05, hold=True)
    times = 0.1, 0.15, 0.2, 0.06 + REPEAT_AFTER_S, 1
    assert list(map(keyboard.take, times)) == ["up", "left", None, "left", "left"]
    keyboard.release()
    assert keyboard.take(2) is None
