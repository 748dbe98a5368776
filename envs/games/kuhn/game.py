"""Kuhn poker's options, scripted opponents, batch and pictures."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from sparring.envs.game import Batch, Chances
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.drawing import INK, OTHER, OWN, Canvas
from sparring.envs.games.kuhn import rules, values
from sparring.envs.games.kuhn.scene import scene
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

EXAMPLE = "0.25,0.67"
VALIDATION_POOL_SIZE = 100
CHIP_COLOUR = "#e0b830"


class Kuhn(BuiltInGame):
    """Kuhn poker against scripted second seats.

    The opponent `kuhn:ξ,η` bluffs with a jack with probability ξ, and calls with a queen with
    probability η.
    """

    action_names = ("check or fold", "bet or call")
    observation_range = (0, 1)
    turn_based = True

    def __init__(
        self, *, pool_seed: int = 1, train_pool_size: int = 40, eval_pool_size: int = 10
    ) -> None:
        self._pool_seed = options.seed("pool_seed", pool_seed)
        self._pool_sizes = (
            options.integer("train_pool_size", train_pool_size, 1),
            options.integer("eval_pool_size", eval_pool_size, 1),
            VALIDATION_POOL_SIZE,
        )
        seats = (SeatSpec(f"player_{i}", ObservationSpec(13), ActionSpec((2,))) for i in range(2))
        self.spec = GameSpec(
            "kuhn", tuple(seats), max_steps=2, statistics=("showdown",), script_size=2
        )

    def batch(self, width: int, **_: object) -> "KuhnBatch":
        return KuhnBatch(self.spec, width)

    def scene(self, observation: Floats, seat: int) -> Scene:
        return scene(observation, seat)

    @cached_property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        # `RandomState` never changes between NumPy's releases, so neither do the standard pools.
        rows = np.random.RandomState(self._pool_seed).rand(sum(self._pool_sizes), 2)
        parts = np.split(rows, np.cumsum(self._pool_sizes)[:-1])
        return {
            name: tuple(f"kuhn:{bluff:.4f},{call:.4f}" for bluff, call in part)
            for name, part in zip(("train", "test", "validation"), parts, strict=True)
        }

    def script(self, text: str, seat: int) -> Doubles:
        if seat != 1:
            raise InputError(
                f"{text} can only play player_1. Let player_0 be the seat that learns."
            )
        fields = self.script_fields(text)
        if len(fields) != self.spec.script_size:
            raise self.script_error(text, EXAMPLE)
        return np.array(self.script_probabilities(text, fields, EXAMPLE))

    def script_policy(self, text: str, seat: int) -> Chances:
        stage, deal = np.nonzero(np.tile(rules.MOVER[:, None] == seat, len(rules.DEALS)))
        observations = rules.OBSERVATIONS[seat, stage, deal]  # [situations, O]
        bets = values.scripted_strategy(*self.script(text, seat))[stage, rules.DEALS[deal, seat]]
        # Observations are one-hot codes, so the largest dot product finds the situation.
        return lambda obs: np.c_[1 - bets, bets][(obs @ observations.T).argmax(1)]

    def best_response(self, seat: int, members: Callable[[Floats], Floats]) -> float:
        return values.best_response_return(values.strategy(members, 1 - seat), seat)

    def value(self, seat: int) -> float:
        return (-1 / 18, 1 / 18)[seat]

    def optimum(self, text: str) -> float:
        return values.best_response_return(values.scripted_strategy(*self.script(text, 1)))

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        if self.pools["test"] != Kuhn().pools["test"]:
            return {}
        return {"reward": {"best without history": 0.0214, "Bayesian player": 0.0558}}


class KuhnBatch(Batch):
    """Plays many hands at once, by look-ups in the tables of `rules`."""

    def __init__(self, spec: GameSpec, width: int) -> None:
        super().__init__(spec, width)
        self.stage = np.zeros(width, np.int64)  # [B]
        self.deal = np.zeros(width, np.int64)  # [B]
        self.reply = np.zeros((2, width), bool)  # [first seat's action, B] of the scripted seat

    def reset(self, games: Ints, seeds: Seeds) -> None:
        view = self.view
        # A seed's upper half picks the deal, and its lower half the scripted seat's reply.
        deal = self.deal[games] = ((seeds >> 32) % len(rules.DEALS)).astype(np.int64)
        # The scripted seat moves once at most, so its answer to a check or a bet is drawn now.
        bluff, call = view.script[1].take(games, 0).T
        stages, card = np.array([[rules.CHECK], [rules.BET]]), rules.DEALS[:, 1].take(deal)
        chance = rules.bet_probability(stages, card, bluff=bluff, call=call)
        self.reply[:, games] = (seeds & 0xFFFFFFFF) / 2**32 < chance
        self.stage[games] = rules.START
        view.over[games], view.turn[0, games], view.turn[1, games] = False, True, False
        self._write_view()

    def step(self) -> None:
        view, (first, second) = self.view, self.view.turn
        running = first | second
        action = np.where(first, view.action[0, :, 0], view.action[1, :, 0]) > 0
        stage = np.where(running, rules.NEXT.take(2 * self.stage + action), self.stage)

        replies = running & view.scripted[1] & (rules.MOVER.take(stage) == 1)
        reply = np.where(action, self.reply[1], self.reply[0])
        stage = self.stage = np.where(replies, rules.NEXT.take(2 * stage + reply), stage)
        np.copyto(view.action[1, :, 0], reply, where=replies)
        view.moved[1] |= replies

        mover = rules.MOVER.take(stage)
        payoff = running * rules.PAYOFF.take(stage * len(rules.DEALS) + self.deal)
        view.reward[0] += payoff
        view.reward[1] -= payoff
        view.statistics[:, 0] = rules.STAKE.take(stage) > 0
        view.over |= running & (mover < 0)
        view.turn[0], view.turn[1] = running & (mover == 0), running & (mover == 1)
        self._write_view()

    def _write_view(self) -> None:
        by_state = rules.OBSERVATIONS.reshape(2, -1, self.obs.shape[2])
        self.obs[:] = by_state.take(self.stage * len(rules.DEALS) + self.deal, axis=1)

    def render(self, game: int) -> Bytes:
        return draw(self.stage[game], self.deal[game])


def draw(stage: int, deal: int) -> Bytes:
    """Draw a hand with both cards face up."""
    canvas = Canvas(8, 6, unit_px=40)
    moves = _moves_to(stage)
    for seat, (x, colour) in enumerate(((2.2, OWN), (5.8, OTHER))):
        canvas.text((x, 0.5), f"player_{seat}", 16, colour)
        canvas.box((x, 2.3), (1.9, 2.7), "white", colour)
        canvas.text((x, 2.3), "JQK"[rules.DEALS[deal, seat]], 56, colour)
        chips = 1 + sum(move in ("bet", "call") for move in moves[seat::2])
        for chip in range(chips):
            canvas.disc((x + 0.6 * chip - 0.3 * (chips - 1), 4.15), 0.25, CHIP_COLOUR, INK)

    payoff = rules.PAYOFF[stage, deal]
    outcome = f"player_{int(payoff < 0)} wins {abs(payoff):g}"
    status = outcome if rules.MOVER[stage] < 0 else f"player_{rules.MOVER[stage]} to act"
    canvas.text((4, 4.9), ", ".join(moves), 16)
    canvas.text((4, 5.5), status, 16)
    return canvas.picture()


def _moves_to(stage: int) -> list[str]:
    """Return the names of the moves that lead to a stage."""
    if stage == rules.START:
        return []
    before, action = np.argwhere(np.equal(rules.NEXT, stage))[0]
    moves = _moves_to(before)
    return [*moves, (("fold", "call") if "bet" in moves else ("check", "bet"))[action]]
