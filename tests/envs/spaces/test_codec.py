"""Observations, actions and masks of every kind of space, to flat rows and back."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, ObservationSpec

INF = np.inf
BOUNDS = [
    (-1, 1, np.float32),
    (0.1, 0.7, np.float32),
    (3, 3, np.float32),
    (-INF, INF, np.float32),
    (np.finfo(np.float32).min, 0, np.float32),
    (5, INF, np.float64),
    (-INF, -5, np.float16),
    (-128, 127, np.int8),
    (-2, 2, np.int32),
    (0, 255, np.uint8),
    (0, INF, np.int64),
    (0, 1, np.bool_),
]
shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
counts = st.lists(st.integers(1, 4), min_size=1, max_size=3)
leaves = st.one_of(
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.builds(
        lambda n, s: MultiDiscrete(n, np.int8, start=[s] * len(n)), counts, st.integers(-3, 3)
    ),
    counts.map(lambda n: MultiDiscrete([n, n])),
    counts.map(MultiBinary),
    st.builds(lambda b, shape: Box(b[0], b[1], shape, b[2]), st.sampled_from(BOUNDS), shapes),
    st.just(Box(0, 255, (2, 16, 17), np.uint8)),
)


def nest(inner):
    parts = st.lists(inner, min_size=1, max_size=3)
    return parts.map(Tuple) | parts.map(OneOf) | parts.map(lambda p: Dict(zip_names(p)))


def zip_names(parts):
    return list(zip("zyx", parts, strict=False))


any_space = st.recursive(leaves, nest, max_leaves=4)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def seeing(space):
    return SeatCodec("north", space, Discrete(2))


def playing(space):
    return SeatCodec("north", Discrete(2), space)


def written(codec, observation, info=None, litter=1):
    obs = np.full(codec.spec.observation.size, litter, codec.spec.observation.dtype)
    legal = np.full(codec.spec.action.options, litter % 2, bool)
    codec.write(observation, info, obs, legal)
    return obs, legal


def random_row(spec, rng, spread):
    reals = rng.uniform(-spread, spread, spec.reals)
    return np.array([*map(rng.integers, spec.choices), *reals], np.float32)


@pytest.mark.slow
@quick
@given(any_space, st.sampled_from([1, 3, 1e30]))
def test_every_decoded_action_is_inside_its_space(space, spread):
    codec = playing(space)
    row = random_row(codec.spec.action, np.random.default_rng(0), spread)
    assert space.contains(codec.decode(row))
    assert data_equivalence(codec.decode(row.tolist()), codec.decode(row))


@quick
@given(any_space)
def test_encoding_undoes_decoding(space):
    codec = playing(space)
    action = codec.decode(random_row(codec.spec.action, np.random.default_rng(1), 1.5))
    assert data_equivalence(codec.decode(codec.encode(action)), action)


@quick
@given(any_space)
def test_a_row_follows_from_its_observation_alone_and_tells_it_from_others(space):
    codec, maker, rng = seeing(space), playing(space), np.random.default_rng(2)
    one, other = (maker.decode(random_row(maker.spec.action, rng, 1)) for _ in range(2))
    row = written(codec, one)[0]
    assert np.array_equal(row, written(codec, one, litter=2)[0])
    same = data_equivalence(one, other, exact=True)
    assert np.array_equal(row, written(codec, other)[0]) == same


def test_a_nested_observation_is_laid_out_part_by_part():
    parts = (
        Discrete(3, start=-1),
        Box(0, 1, (2,)),
        Box(0, 9, (1,), np.int64),
        Box(-1, 1, (2,), np.int8),
        MultiDiscrete([2, 3], start=[10, 20]),
        MultiBinary(1),
        Box(-5, 5, (), np.float64),
    )
    codec = seeing(Tuple(parts))
    row, _ = written(codec, (0, [0.5, 0.25], [7], [-1, 1], [11, 20], [1], -4.0))
    assert row.tolist() == [0, 1, 0, 0.5, 0.25, 7, -1, 1, 0, 1, 1, 0, 0, 1, -4]
    assert codec.spec.observation == ObservationSpec(15, unscaled=((3, 6), (14, 15)))


@pytest.mark.parametrize(
    ("shape", "to_picture"),
    [
        ((16, 20), lambda x: x[..., None]),
        ((16, 20, 3), lambda x: x),
        ((3, 16, 20), lambda x: x.transpose(1, 2, 0)),
        ((16, 20, 24), lambda x: x.transpose(1, 2, 0)),
        ((4, 16, 20, 3), lambda x: np.concatenate(list(x), axis=-1)),
        ((4, 3, 16, 20), lambda x: np.concatenate(list(x)).transpose(1, 2, 0)),
    ],
)
def test_pictures_stay_bytes_with_their_channels_last(shape, to_picture):
    image = Box(0, 255, shape, np.uint8, seed=0)
    codec, pixels = seeing(Dict(image=image, speed=Box(0, 9, (1,)))), image.sample()
    row, _ = written(codec, {"image": pixels, "speed": [2.5]})
    floats, (picture,) = codec.spec.observation.split(row)
    assert floats.tolist() == [2.5]
    assert np.array_equal(picture, to_picture(pixels))


@pytest.mark.parametrize(
    "box",
    [
        Box(0, 255, (128,), np.uint8),
        Box(0, 255, (7, 7, 3), np.uint8),
        Box(0, 1, (19, 19, 17), np.uint8),
        Box(0, 255, (16, 16, 3), np.float32),
    ],
)
def test_other_boxes_are_floats(box):
    spec = seeing(box).spec.observation
    assert (spec.floats, spec.images) == (box.low.size, ())


def test_reals_span_their_bounds_and_are_clipped():
    low, high = np.float32([0, 5, -INF, -INF]), np.float32([10, INF, 5, INF])
    codec = playing(Tuple((Box(low, high), Discrete(3, start=7))))
    assert codec.spec.action == ActionSpec((3,), reals=4)
    for real, expected in {-1: [0, 5, 3, -1], 1: [10, 7, 5, 1], -9: [0, 5, -5, -9]}.items():
        reals, choice = codec.decode(np.float32([2, real, real, real, real]))
        assert (reals.tolist(), reals.dtype) == (expected, np.float32)
        assert (choice, choice.dtype) == (9, np.int64)


def test_a_small_integer_box_is_choices_and_a_large_one_reals():
    assert playing(Box(-1, 1, (2,), np.int8)).spec.action == ActionSpec((3, 3))
    assert playing(Box(0, 1000, (2,), np.int64)).spec.action == ActionSpec((), reals=2)


@pytest.mark.parametrize(
    ("space", "action"),
    [
        *((Discrete(3, start=1), action) for action in (0, 4, 1.5, None, "2", [1, 2])),
        *((Box(0, 1, (2,)), action) for action in ([0, 2], [0, np.nan], 0.5)),
        (Box(0, 1000, (1,), np.int64), [0.5]),
        (MultiBinary(2), [0, 2]),
        (Dict(move=Discrete(2)), {"jump": 0}),
        (Tuple([Discrete(2)]), (0, 0)),
        (OneOf([Discrete(2)]), (1, 0)),
    ],
)
def test_an_action_outside_the_space_is_refused(space, action):
    with pytest.raises(ValueError, match="is not in"):
        playing(space).encode(action)


@pytest.mark.parametrize(
    ("space", "mask", "flags"),
    [
        (Discrete(3), np.int8([1, 0, 1]), [1, 0, 1]),
        (Discrete(3), [True, False, True], [1, 0, 1]),
        (Discrete(3), None, [1, 1, 1]),
        (MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 1, 0])), [0, 1, 1, 1, 0]),
        (MultiDiscrete([2, 3]), np.int8([0, 1, 1, 1, 0]), [0, 1, 1, 1, 0]),
        (MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (Tuple((Discrete(2), Box(0, 1), Discrete(2))), (None, None, [0, 1]), [1, 1, 0, 1]),
        (Dict(a=Discrete(2), b=Discrete(3)), {"b": np.int8([0, 0, 1])}, [1, 1, 0, 0, 1]),
    ],
)
def test_a_mask_in_the_info_becomes_flags(space, mask, flags):
    assert written(playing(space), 0, {"action_mask": mask}, litter=0)[1].tolist() == flags


def test_a_mask_in_the_observation_is_no_part_of_its_row():
    codec = seeing(Dict(observation=Box(0, 9, (1,)), action_mask=MultiBinary(2)))
    obs, legal = written(codec, {"observation": [4], "action_mask": np.int8([0, 1])})
    assert (obs.tolist(), legal.tolist()) == ([4], [False, True])


@pytest.mark.parametrize(
    ("space", "observation", "info", "cause"),
    [
        (Box(0, 1, (3,)), [0.5], None, r"shape \(1,\), not \(3,\)"),
        (Discrete(3), -1, None, "from 0 to 2"),
        (Discrete(3), None, None, "does not fit Discrete"),
        (Dict(pot=Discrete(3)), {}, None, "no part 'pot'"),
        (Box(0, 255, (16, 16), np.uint8), np.full((16, 16), np.nan), None, "pixels"),
        (Discrete(3), 0, {"action_mask": np.ones(1)}, "each of its 2 options"),
    ],
)
def test_what_does_not_fit_names_the_agent_and_the_cause(space, observation, info, cause):
    with pytest.raises(InputError, match=f"north's .*{cause}"):
        written(seeing(space), observation, info)


@pytest.mark.parametrize("ragged", [spaces.Text(5), spaces.Graph(Box(0, 1), None), None])
def test_a_space_without_a_fixed_size_is_refused(ragged):
    with pytest.raises(InputError, match=r"north's observation is .* fixed size"):
        seeing(ragged)
    with pytest.raises(InputError, match=r"north's action is .* fixed size"):
        playing(ragged)
