"""The identification bonus of PACE (Ma et al., ICML 2024): a reward for knowing the opponent."""

from collections.abc import Sequence

import numpy as np

from sparring.protocols.arrays import Array, Floats


def scores(kind: str, beliefs: Sequence[Floats], labels: Array) -> Floats:
    """Return [N, J] how well each of J opponents is identified, or 0 where its label is unknown.

    `beliefs` holds log-probabilities [N, K] for each opponent's seat. The score of kind "accuracy"
    is the probability of the true label. That of kind "entropy" is minus the entropy, over ln K.
    """
    result = np.zeros(labels.shape, np.float32)
    for seat, log_probs in enumerate(beliefs):
        classes = log_probs.shape[1]
        if classes and kind == "accuracy":
            result[:, seat] = np.exp(log_probs[np.arange(len(labels)), labels[:, seat]])
        elif classes:
            result[:, seat] = (np.exp(log_probs) * log_probs).sum(1) / np.log(classes)
    return result * (labels >= 0)


def initial_memory(kind: str, mode: str) -> float:
    """Return the `memory` with which a trial starts.

    Entropy scores lie in [-1, 0], so a running maximum that began at 0 would never move.
    """
    return -1.0 if kind == "entropy" and mode.startswith("max") else 0.0


def bonus(mode: str, *, score: Floats, memory: Floats) -> tuple[Floats, Floats]:
    """Return the bonus for each opponent, and the `memory` for the next step.

    The "max" modes use the highest score so far, and the "diff" modes give only its change.
    """
    level = np.maximum(memory, score) if mode.startswith("max") else score
    return (level - memory if mode.endswith("diff") else level), level
