"""The forecasts' step form in plain torch, for export. It defines what fused/ computes.

Each function takes states [N, any], and changes none in place. W is the window.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparring.actors.policy.encoders.forecast.layout import (
    NO_BASE,
    PRIOR_COUNT,
    RECENT_STEPS,
    RETURN_DISCOUNT,
    SHARE,
    SITUATION,
    Layout,
)


class State(NamedTuple):
    """The parts of N states, with their padding."""

    steps: Tensor  # [N, 1]
    pending: Tensor  # [N, 1]
    situation: Tensor  # [N, S]
    reward: Tensor  # [N, 1]
    situations: Tensor  # [N, S, W]
    targets: Tensor  # [N, W, T]
    weights: Tensor  # [N, C, T]


def observe(layout: Layout, packed: Tensor, seen: Tensor) -> Tensor:
    """Take the levels `seen` [N, V] as a pending step's outcome, and as the next situation."""
    state = _unpack(layout, packed)
    packed = torch.where(state.pending > 0, _pack(_complete(layout, state, seen)), packed)
    return torch.cat([packed[:, :SITUATION], seen, packed[:, SITUATION + layout.observed :]], 1)


def act(layout: Layout, packed: Tensor, action: Tensor, reward: Tensor) -> Tensor:
    """Note the levels of the current step's action [N, P] and reward [N, 1]."""
    state = _unpack(layout, packed)
    situation = torch.cat([state.situation[:, : layout.action], action], 1)
    pending = torch.ones_like(state.pending)
    return _pack(state._replace(pending=pending, situation=situation, reward=reward))


def end_episode(layout: Layout, packed: Tensor) -> Tensor:
    """Set the clock to 0. After more than one step, forget the previous action and reward too."""
    places, clock = torch.arange(packed.shape[1]), SITUATION + layout.action - 1
    is_previous = (places >= SITUATION + layout.observed) & (places < clock)
    return packed * ~((places == clock) | (is_previous & (packed[:, clock, None] > 1)))


def forecast(layout: Layout, packed: Tensor) -> Tensor:
    """Return [N, 1 + O, L + RETURN_SCORES] the chances of the outcomes' levels, and the returns.

    Row 0 is from the experts that ignore the action. Each option's row is from the others.
    """
    state, part = _unpack(layout, packed), torch.tensor(layout.part)[:, None]
    members = _members(layout, state, ignore_action=True)
    groups, takers = [members * (part < 0)], []
    for index, count in enumerate(layout.first_option[1:] - layout.first_option[:-1]):
        taken = state.situations[:, layout.action + index, None, : layout.window]
        takers += [taken == option for option in range(count)]
        groups += [members * (part == index) * took for took in takers[-count:]]
    by_row = torch.stack(groups, 1)  # [N, 1 + O, C, W]
    shares = by_row / (by_row.sum(3, keepdim=True) + PRIOR_COUNT)
    count = len(layout.variable)
    votes = shares.transpose(2, 3) @ state.weights[:, None, :, :count]  # [N, 1 + O, W, T]
    lowest, period = torch.tensor(layout.lowest), torch.tensor(layout.period)
    levels = (
        state.targets[..., :count].long() + _origins(layout, state) - lowest + period
    ) % period
    levels += lowest + torch.tensor(layout.first_level[layout.variable])  # [N, W, T]
    is_level = levels.flatten(1)[..., None] == torch.arange(int(layout.first_level[-1]))
    scores = _return_scores(layout, state, votes[:, 1:].sum(3), torch.cat(takers, 1))
    return torch.cat([votes.flatten(2) @ is_level.float(), pad(scores, (0, 0, 1, 0))], 2)


def _return_scores(layout: Layout, state: State, votes: Tensor, takers: Tensor) -> Tensor:
    """Return [N, O, RETURN_SCORES], from the `votes` for each step and its `takers` [N, O, W]."""
    is_stored = (torch.arange(layout.window) < state.steps).float()[:, None]
    seen = state.situations[:, : layout.observed, : layout.window]
    differences = (seen - state.situation[:, : layout.observed, None]).abs().sum(1, keepdim=True)
    is_same, returns = is_stored * (differences == 0), _returns(layout, state)[:, None]
    shares = is_same * takers / ((is_same * takers).sum(2, keepdim=True) + PRIOR_COUNT)

    def leads(among: Tensor) -> Tensor:
        total, count = (among * returns).sum(2, keepdim=True), among.sum(2, keepdim=True)
        return returns - total / count.clamp(min=1)

    voted = votes / (layout.observed + 1) * leads(is_stored)
    return torch.stack([voted, shares * leads(is_same), shares * returns, shares], 3).sum(2)


def _returns(layout: Layout, state: State) -> Tensor:
    """Return [N, W] each step's discounted return, up to the end of its episode or up to now."""
    places = torch.arange(layout.window)
    age = (state.steps - 1 - places + layout.window) % layout.window
    start = age + state.situations[:, layout.action - 1, : layout.window]  # of the step's episode
    pay = torch.tensor(layout.pay)[state.targets[..., layout.observed].long()]
    delay = age[..., None] - age[:, None]  # [N, W, W] from one step to another
    follows = (start[..., None] == start[:, None]) * (delay >= 0) * (places < state.steps)[:, None]
    return (follows * RETURN_DISCOUNT ** delay.clamp(min=0) * pay[:, None]).sum(2)


def _origins(layout: Layout, state: State) -> Tensor:
    """Return [N, 1, T] the level of each target's base in the current situation."""
    bases = state.situation[:, None, torch.tensor(layout.base.clip(0))].long()
    return bases * torch.tensor(layout.base != NO_BASE)


def _complete(layout: Layout, state: State, seen: Tensor) -> State:
    """Weigh each expert by the chance that it gave to the targets, and store the step."""
    variable, period = torch.tensor(layout.variable), torch.tensor(layout.period)
    outcome = torch.cat([seen, state.reward], 1)[:, None, variable].long()
    padding = 0, layout.padded_targets - len(variable)
    targets = pad(((outcome - _origins(layout, state)) % period).float(), padding)  # [N, 1, T]
    members, prior = _members(layout, state), torch.tensor(layout.prior[:, None] * layout.odds)
    is_stored = (torch.arange(layout.window) < state.steps).float()[:, None]
    hits = (state.targets == targets).float()
    usual = (is_stored @ hits + torch.tensor(layout.unseen)) / (is_stored.sum(2, keepdim=True) + 1)
    chances = (members @ hits + PRIOR_COUNT * usual) / (members.sum(2, keepdim=True) + PRIOR_COUNT)
    weights = torch.where(state.steps[..., None] > 0, state.weights, prior) * chances
    competes = (variable[:, None] == variable).float()  # [T, T] those of one variable
    totals = pad(weights.sum(1, keepdim=True)[..., : len(variable)] @ competes, padding, value=1)

    is_place = torch.arange(layout.padded_window) == state.steps % layout.window
    clock, action = state.situation[:, layout.action - 1, None], state.situation[:, layout.action :]
    return State(
        steps=state.steps + 1,
        pending=torch.zeros_like(state.pending),
        situation=torch.cat([seen, 1 + action, 1 + state.reward, 1 + clock, action], 1),
        reward=state.reward,
        situations=torch.where(is_place[:, None], state.situation[..., None], state.situations),
        targets=torch.where(is_place[:, : layout.window, None], targets, state.targets),
        weights=(1 - SHARE) * weights / totals + SHARE * prior,
    )


def _members(layout: Layout, state: State, ignore_action: bool = False) -> Tensor:
    """Return [N, C, W] 1 for the stored steps that agree with the current one in each context."""
    places = torch.arange(layout.window)
    agree = (state.situations[..., : layout.window] == state.situation[..., None]).float()
    if ignore_action:
        agree = torch.cat([agree[:, : layout.action], 1 + 0 * agree[:, layout.action :]], 1)
    is_stored = (places < state.steps).float()[:, None]
    is_recent = ((state.steps - 1 - places + layout.window) % layout.window < RECENT_STEPS).float()
    sets = torch.cat([agree, is_recent[:, None], is_stored], 1) * is_stored
    first, second, third = (sets[:, torch.tensor(columns)] for columns in layout.contexts.T)
    return first * second * third


def _unpack(layout: Layout, packed: Tensor) -> State:
    size, width = layout.action + layout.parts, layout.padded_targets
    shapes = (size, layout.padded_window), (layout.window, width), (len(layout.prior), width)
    parts = packed.split([1, 1, size, 1, *(rows * columns for rows, columns in shapes)], 1)
    tables = (x.reshape(-1, *shape) for x, shape in zip(parts[4:], shapes, strict=True))
    return State(*parts[:4], *tables)


def _pack(state: State) -> Tensor:
    return torch.cat([part.flatten(1) for part in state], 1)
