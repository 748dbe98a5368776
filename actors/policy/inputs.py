"""The compiled loops that make a network's inputs. They round as their NumPy forms would."""

import numpy as np

from actors.policy.kernels import exact
from protocols.arrays import Array, Bytes, Floats, Ints
from protocols.trajectory import TERMINATED

LIMIT = np.float32(10)  # of whatever is normalised
ONE = np.float32(1)


@exact
def normalise(floats: Floats, mean: Floats, scale: Floats, out: Floats) -> None:
    for n in range(len(floats)):
        for i in range(len(mean)):
            out[n, i] = clip((floats[n, i] - mean[i]) / scale[i], LIMIT)


@exact
def note(
    rows: Ints,
    kind: Bytes,
    action: Floats,
    reward: Floats,
    choices: Ints,
    moments: Array,
    out: Floats,
) -> None:
    """Writes to zeros `out` [N, any] each row's one-hot choices and its reals.

    With `moments`, a mean and a spread, its reward and an end flag follow.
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
        if len(moments):
            centred = reward[row] if ending else reward[row] - moments[0]
            out[n, start], out[n, start + 1] = clip(centred / moments[1], LIMIT), ending


@exact
def clip(x: np.float32, limit: np.float32) -> np.float32:
    return -limit if x < -limit else limit if x > limit else x
