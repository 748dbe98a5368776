"""The compiled loops that build a network's inputs. They round as NumPy would."""

import numpy as np

from sparring.actors.policy.constants import NORMALISED_LIMIT
from sparring.actors.policy.fused.jit import exact_kernel
from sparring.protocols.arrays import Array, Bytes, Floats, Ints
from sparring.protocols.trajectory import TERMINATED

LIMIT = np.float32(NORMALISED_LIMIT)
ONE = np.float32(1)


@exact_kernel
def normalise(floats: Floats, mean: Floats, scale: Floats, out: Floats) -> None:
    """Write (floats - mean) / scale, clipped, to `out` [N, F]."""
    for n in range(len(floats)):
        for i in range(len(mean)):
            out[n, i] = clip((floats[n, i] - mean[i]) / scale[i], LIMIT)


@exact_kernel
def write_actions_and_rewards(
    rows: Ints,
    kind: Bytes,
    action: Floats,
    reward: Floats,
    choices: Ints,
    reward_moments: Array,
    out: Floats,
) -> None:
    """Write the action of each of `rows` to `out` [N, any], which must hold zeros.

    Choices become one-hots, and reals are clipped to [-1, 1]. An episode's ending has no action.
    Unless `reward_moments` (a mean and a standard deviation) is empty, the normalised reward and an
    end flag follow.
    """
    for n, row in enumerate(rows):
        ending, start = kind[row] >= TERMINATED, 0
        for c in range(action.shape[1]):
            if c < len(choices):
                if not ending and 0 <= action[row, c] < choices[c]:
                    out[n, start + int(action[row, c])] = 1
                start += choices[c]
            else:
                out[n, start] = 0 if ending else clip(action[row, c], ONE)
                start += 1
        if len(reward_moments):
            centred = reward[row] if ending else reward[row] - reward_moments[0]
            out[n, start], out[n, start + 1] = clip(centred / reward_moments[1], LIMIT), ending


@exact_kernel
def clip(x: np.float32, limit: np.float32) -> np.float32:
    """Return x, clipped to [-limit, limit]."""
    return -limit if x < -limit else limit if x > limit else x
