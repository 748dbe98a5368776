"""The forms of every registered encoder agree: step and sequence, NumPy and torch, CPU and GPU."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from sparring.actors.policy import ops
from sparring.actors.policy.encoders import CurrentStep, Encoder, Sizes
from sparring.protocols.registries import ENCODERS, encoder_entry
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import Variable
from sparring.protocols.trajectory import NAMES, Entries, Kind, Trajectory
from sparring.protocols.user_code import look_up
from tests.actors.policy.devices import needs_cuda

VARIABLES = Variable(0, 1, -1, 1, 3, (0, 3)), Variable(2, 3, -0.5, 1, 2), Variable(0, 0, -1, 2, 2)
SIZES = Sizes(entry=7, features=3, action=2, choices=(2,), variables=VARIABLES)
STATISTICS = {"obs_mean": np.zeros(3, "f"), "obs_scale": np.ones(3, "f")}
STATISTICS["reward_moments"] = np.float32([0, 1])
SETTINGS = {"history_size": 3, "history_width": 6, "recall_window": 5, "gradient_span": 4}
ALL = {name: name for name in ENCODERS} | {"example": "examples/extending/last_entry.py:LastEntry"}
CASES = {name: {"encoder": path} for name, path in ALL.items()}
CASES |= {
    f"{name} of the opponent's view": {"encoder": path, "self_obs_mode": False}
    for name, path in ALL.items()
    if not encoder_entry(path).needs_own_steps
}
CASES["mean of the last episode"] = {"encoder": "mean", "last_episode_only": True}
# For each column: the steps of its episodes, and the row at which the trajectory starts.
COLUMNS = [((3, 0, 7, 2, 1, 4), 0), ((2, 9, 1, 0, 30, 50), 10), ((4, 3), 7)]


class Row(NamedTuple):
    """An entry of a history, and what the step form had made of those before it."""

    kind: int
    episode: int
    clock: int
    entry: np.ndarray
    state: np.ndarray
    latent: np.ndarray | None


class Played(NamedTuple):
    encoder: Encoder
    arrays: dict
    rows: list[Row]
    trajectory: Trajectory


def play(encoder, arrays, episode_lengths, seed, convert=np.asarray):
    """Return the rows of random episodes, fed to the step form as `convert` makes them."""
    rng, params = (
        np.random.default_rng(seed),
        {name: convert(x) for name, x in (arrays | STATISTICS).items()},
    )
    state, slots = convert(np.zeros((1, encoder.state_size), np.float32)), convert([0])
    rows = []
    for number, length in enumerate(episode_lengths):
        if (episode := number % SETTINGS["history_size"]) == 0:
            state[:] = 0
        for clock in range(length + 1):
            entry, latent = rng.standard_normal((1, SIZES.entry), np.float32), None
            entry[0, 3:5] = np.arange(2) == entry[0, 3:5].argmax()
            entry[0, -1] = is_ending = clock == length
            times = [convert(np.int32([time])) for time in (episode, clock)]
            if not is_ending:
                now = CurrentStep(convert(entry[:, : SIZES.features]), *times)
                latent = ops.to_host(encoder.read(params, state, slots, now))[0]
            kind = Kind.TERMINATED if is_ending else Kind.STEP
            rows.append(Row(kind, episode, clock, entry[0], ops.to_host(state)[0].copy(), latent))
            if is_ending:
                encoder.add_ending(params, state, slots, convert(entry), times[1])
            else:
                encoder.add_step(params, state, slots, convert(entry))
    return rows


@pytest.fixture(scope="module", params=CASES)
def played(request):
    settings, rng = PolicySettings(**SETTINGS | CASES[request.param]), np.random.default_rng(0)
    encoder = look_up(ENCODERS, settings.encoder, Encoder)(settings, SIZES)
    arrays = {
        name: x + 0.1 * rng.standard_normal(x.shape, np.float32)
        for name, x in encoder.initial(rng).items()
    }
    columns = []
    for seed, (lengths, start) in enumerate(COLUMNS):
        *rows, last, _ = play(encoder, arrays, lengths, seed)[start:]
        columns.append([*rows, last._replace(kind=Kind.OPEN)])  # A segment ends with an open step.
    rows = [row for column in columns for row in column]
    fields = dict.fromkeys(NAMES, np.zeros((len(rows), 0), np.float32))
    for name, dtype in ("kind", np.uint8), ("episode", np.int32), ("clock", np.int32):
        fields[name] = np.array([getattr(row, name) for row in rows], dtype)
    entry = np.stack([row.entry for row in rows])
    fields |= {"obs": entry[:, :3], "action": entry[:, 4:5], "reward": entry[:, 5]}
    lengths = np.array([len(column) for column in columns])
    state = np.stack([column[0].state for column in columns])
    trajectory = Trajectory(Entries(**fields), lengths, state, 0 * lengths, 0 * lengths)
    return Played(encoder, arrays, rows, trajectory)


def unroll(played, device="cpu"):
    """Return the sequence form's latents at all steps, and their gradients, on the CPU."""
    arrays = played.arrays | {"entry": np.stack([row.entry for row in played.rows])}
    params = {k: torch.tensor(x, device=device, requires_grad=True) for k, x in arrays.items()}
    entry, steps = params["entry"], np.flatnonzero(~played.trajectory.entries.is_ending)
    features = entry[:, : SIZES.features]
    latents = played.encoder.unroll(params, entry, features, played.trajectory, steps)
    gradients = torch.autograd.grad(latents.square().mean(), list(params.values()))
    return latents.detach().cpu(), {k: x.cpu() for k, x in zip(params, gradients, strict=True)}


def test_the_sequence_form_gives_the_step_forms_latents(played):
    expected = [row.latent for row in played.rows if row.latent is not None]
    assert np.std(expected, 0).max() > 0.01
    np.testing.assert_allclose(unroll(played)[0], expected, atol=2e-5)


def test_the_step_form_gives_the_same_on_torch_as_on_numpy(played):
    lengths = (2, 9, 0, 1, 3)
    on_numpy = play(played.encoder, played.arrays, lengths, 0)
    on_torch = play(played.encoder, played.arrays, lengths, 0, torch.tensor)
    for expected, row in zip(on_numpy, on_torch, strict=True):
        np.testing.assert_allclose(row.state, expected.state, rtol=1e-4, atol=1e-5)
        if expected.latent is not None:
            np.testing.assert_allclose(row.latent, expected.latent, atol=2e-5)


def test_latents_and_gradients_are_the_same_without_compiled_code(played, monkeypatch):
    expected = unroll(played)
    monkeypatch.setattr(ops, "on_cpu", lambda _: False)
    torch.testing.assert_close(unroll(played), expected, rtol=1e-3, atol=2e-5)


@needs_cuda
def test_latents_and_gradients_on_cuda_are_the_cpus(played):
    torch.testing.assert_close(unroll(played, "cuda"), unroll(played), rtol=1e-3, atol=2e-5)
