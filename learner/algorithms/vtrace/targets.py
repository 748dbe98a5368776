"""V-trace targets (Espeholt et al., "IMPALA", ICML 2018, section 4.1).

Time comes first. Arrays and tensors are both accepted; results are tensors without gradients,
except `target_action_log_probs` and `log_rhos`, which keep theirs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sparring.actors.policy.fused import scan
from sparring.actors.policy.ops import Values, linear_recurrence


class Returns(NamedTuple):
    """The value targets and the policy gradient's advantages, [T, B, ...] each."""

    vs: Tensor
    pg_advantages: Tensor


class ReturnsFromLogits(NamedTuple):
    """The same, with the log-probabilities [T, B] that they were computed from."""

    vs: Tensor
    pg_advantages: Tensor
    log_rhos: Tensor
    behaviour_action_log_probs: Tensor
    target_action_log_probs: Tensor


def log_probs_from_logits_and_actions(policy_logits: Values, actions: Values) -> Tensor:
    """Return [T, B] log π(action) from logits [T, B, A] and actions [T, B]."""
    logits, actions = _as_float_tensor(policy_logits), torch.as_tensor(actions).long()
    _expect_rank("actions", actions, logits.ndim - 1)
    if actions.shape != logits.shape[:-1]:
        raise ValueError(f"actions must have shape {tuple(logits.shape[:-1])}")
    return logits.log_softmax(-1).gather(-1, actions.to(logits.device)[..., None])[..., 0]


def from_logits(
    behaviour_policy_logits: Values,
    target_policy_logits: Values,
    actions: Values,
    discounts: Values,
    rewards: Values,
    values: Values,
    bootstrap_value: Values,
    clip_rho_threshold: float | None = 1.0,
    clip_pg_rho_threshold: float | None = 1.0,
    **options: Values,
) -> ReturnsFromLogits:
    """Call `from_importance_weights` for softmax policies with logits [T, B, A]."""
    behaviour = log_probs_from_logits_and_actions(behaviour_policy_logits, actions)
    target = log_probs_from_logits_and_actions(target_policy_logits, actions)
    log_rhos = target - behaviour
    thresholds = clip_rho_threshold, clip_pg_rho_threshold
    returns = from_importance_weights(
        log_rhos, discounts, rewards, values, bootstrap_value, *thresholds, **options
    )
    return ReturnsFromLogits(*returns, log_rhos, behaviour, target)


@torch.no_grad()
def from_importance_weights(
    log_rhos: Values,
    discounts: Values,
    rewards: Values,
    values: Values,
    bootstrap_value: Values,
    clip_rho_threshold: float | None = 1.0,
    clip_pg_rho_threshold: float | None = 1.0,
    *,
    clip_c_threshold: float | None = 1.0,
    lambda_: float = 1.0,
    truncated: Values = None,
    final_values: Values = None,
) -> Returns:
    """Return the value targets vₛ, and the policy gradient's advantages ρₛ (rₛ + γ vₛ₊₁ − V(xₛ)).

    log_rhos, discounts, rewards and values are [T, B, ...], and broadcast in the trailing
    dimensions; bootstrap_value [B, ...] is V after the last step. A threshold of None means no
    clipping. With λ below 1, the advantage's vₛ₊₁ is mixed with V(xₛ₊₁) by the same λ, so that on
    policy it is GAE. Where `truncated` [T, B, ...] is set, step t is followed by a state worth
    `final_values[t]`, and nothing flows back from step t + 1.
    """
    log_rhos, discounts, rewards, values = map(
        _as_float_tensor, (log_rhos, discounts, rewards, values)
    )
    bootstrap_value = _as_float_tensor(bootstrap_value)
    for name, tensor in {"discounts": discounts, "rewards": rewards, "values": values}.items():
        _expect_rank(name, tensor, log_rhos.ndim)
        if len(tensor) != len(log_rhos):
            raise ValueError(f"{name} must have {len(log_rhos)} steps, as log_rhos has")
    _expect_rank("bootstrap_value", bootstrap_value, log_rhos.ndim - 1)

    values, bootstrap_value = torch.broadcast_tensors(values, bootstrap_value)
    next_values = torch.cat([values[1:], bootstrap_value[:1]])
    carried = lambda_ * discounts
    if truncated is not None:
        if final_values is None:
            raise ValueError("truncated needs final_values")
        truncated = torch.as_tensor(truncated).bool()
        _expect_rank("truncated", truncated, log_rhos.ndim)
        next_values = torch.where(truncated, _as_float_tensor(final_values), next_values)
        carried = carried * ~truncated

    rhos = log_rhos.exp()
    errors = rewards + discounts * next_values - values
    corrections = discounted_sums(
        carried * _clip(rhos, clip_c_threshold), _clip(rhos, clip_rho_threshold) * errors
    )
    next_corrections = torch.cat([corrections[1:], torch.zeros_like(corrections[:1])])
    advantages = errors + carried * next_corrections
    return Returns(values + corrections, _clip(rhos, clip_pg_rho_threshold) * advantages)


def discounted_sums(discounts: Tensor, terms: Tensor) -> Tensor:
    """Return sums[t] = terms[t] + discounts[t] · sums[t + 1], along the first axis."""
    discounts, terms = torch.broadcast_tensors(discounts, terms)
    if terms.is_cpu and terms.ndim == 1 and terms.dtype == discounts.dtype == torch.float32:
        arrays = discounts.contiguous().numpy(), terms.contiguous().numpy()
        return torch.from_numpy(scan.discounted_sums(*arrays))
    sums: Tensor = linear_recurrence(discounts.flip(0), terms.flip(0), len(terms))
    return sums.flip(0)


def _clip(rhos: Tensor, threshold: float | None) -> Tensor:
    return rhos if threshold is None else rhos.clamp(max=threshold)


def _as_float_tensor(values: Values) -> Tensor:
    tensor = torch.as_tensor(values)
    return tensor if tensor.is_floating_point() else tensor.float()


def _expect_rank(name: str, tensor: Tensor, rank: int) -> None:
    if tensor.ndim != rank:
        raise ValueError(f"{name} must have rank {rank}, but has shape {tuple(tensor.shape)}")
