import base64
import io

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from PIL import Image

from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.browser.views import observation_node


def node(space, observation):
    return observation_node(observation, SeatCodec("seat", space, Discrete(2)))


def pixels(node):
    return np.array(Image.open(io.BytesIO(base64.b64decode(node["png"]))))


def test_parts_keep_their_names_and_masks_and_keys_outside_the_space_are_left_out():
    space = Dict(hand=Tuple((Discrete(9), Box(0, 1, (2,)))), action_mask=MultiBinary(2))
    observation = {"hand": (7, np.float32([0.5, 1 / 3])), "action_mask": [1, 0], "deck": [4]}
    hand = [("part 0", {"rows": [[7]]}), ("part 1", {"rows": [[0.5, 0.3333]]})]
    assert node(space, observation) == {"parts": [("hand", {"parts": hand})]}


def test_a_board_is_a_grid_for_each_plane():
    board = np.zeros((3, 4, 2), np.int8)
    board[0, 3, 1] = 1
    (_, first), (_, second) = node(Box(0, 1, board.shape, np.int8), board)["parts"]
    assert (first["rows"], second["rows"]) == (board[..., 0].tolist(), board[..., 1].tolist())


def test_an_image_keeps_its_pixels_whichever_axis_holds_its_colours():
    image = np.random.default_rng(0).integers(256, size=(16, 20, 3), dtype=np.uint8)
    for given in (image, image.transpose(2, 0, 1)):
        assert (pixels(node(Box(0, 255, given.shape, np.uint8), given)) == image).all()


def test_an_array_too_large_to_read_becomes_a_picture():
    shown = pixels(node(Box(0, 1e4, (10_000,)), np.arange(10_000, dtype=np.float32)))
    assert shown.shape == (100, 100) and (shown[0, 0], shown[-1, -1]) == (0, 255)
