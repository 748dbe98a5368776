"""V-trace targets on their own, for any torch program (Espeholt et al., IMPALA, ICML 2018)."""

from sparring.learner.algorithms.vtrace.targets import (
    Returns,
    ReturnsFromLogits,
    from_importance_weights,
    from_logits,
    log_probs_from_logits_and_actions,
)

__all__ = [
    "Returns",
    "ReturnsFromLogits",
    "from_importance_weights",
    "from_logits",
    "log_probs_from_logits_and_actions",
]
