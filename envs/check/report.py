"""What `sparring check` has found, and its text."""

import textwrap
from dataclasses import dataclass

from sparring.protocols.specs import ActionSpec, ObservationSpec, SeatSpec


@dataclass(frozen=True)
class SeatReport:
    spec: SeatSpec
    observation_space: str | None  # as the game declares it; None for a built-in game
    action_space: str | None
    mean_return: float | None  # of random play, if any episode ended


@dataclass(frozen=True)
class CheckReport:
    """`str(report)` is the text for the user."""

    game: str
    api: str
    seats: tuple[SeatReport, ...]
    max_steps: int | None
    episodes: int  # that were played to their end
    mean_steps: float | None  # of the busiest seat in those episodes
    steps_per_s: float | None  # of all seats together, resets included; None if play failed
    width: int  # the games in the batch that was timed
    readings: tuple[str, ...]  # what the check decided about how to read the game
    cautions: tuple[str, ...]  # findings that do not stop it from training repeatably
    breaches: tuple[str, ...]  # findings that do, each with its remedy

    @property
    def ok(self) -> bool:
        return not self.breaches

    def __str__(self) -> str:
        length = (
            f"at most {count_noun(self.max_steps, 'step')}"
            if self.max_steps
            else "no declared limit"
        )
        if self.mean_steps is not None:
            length += f"; {self.mean_steps:,.1f} on average in {self.episodes:,} played at random"
        else:
            length += "; none was played to its end"
        lines = [f"{self.game} ({self.api})", "", *self._seat_lines(), f"Episodes: {length}"]
        if self.steps_per_s is not None:
            lines.append(f"Speed: {self.steps_per_s:,.0f} steps/s in a batch of {self.width}")
        lines += self.readings
        for title, items in (("Cautions:", self.cautions), ("Breaches of the API:", self.breaches)):
            if items:
                lines += ["", title, *(f"- {textwrap.indent(i, '  ').lstrip()}" for i in items)]
        if self.ok:
            clean = "No breach of the API was found."
            lines += ["", "It can be trained, with these cautions." if self.cautions else clean]
        return "\n".join(lines)

    def _seat_lines(self) -> list[str]:
        alike: dict[tuple[str, str], list[SeatReport]] = {}
        for seat in self.seats:
            observation = _with_space(
                seat.observation_space, _describe_observation(seat.spec.observation)
            )
            action = _with_space(seat.action_space, _describe_action(seat.spec.action))
            alike.setdefault((observation, action), []).append(seat)
        lines = []
        for (observation, action), seats in alike.items():
            lines.append(", ".join(seat.spec.name for seat in seats))
            lines += [f"  observation    {observation}", f"  action         {action}"]
            if self.episodes:
                returns = ", ".join(f"{seat.mean_return:.4g}" for seat in seats)
                lines.append(f"  random return  {returns}")
            lines.append("")
        return lines


def _describe_observation(spec: ObservationSpec) -> str:
    parts = [f"a {'×'.join(map(str, shape))} image" for shape in spec.images]
    if spec.floats or not parts:
        normalised = sum(stop - start for start, stop in spec.unscaled)
        update = f" ({normalised} normalised)" if normalised else ""
        parts.append(count_noun(spec.floats, "float") + update)
    return " and ".join(parts)


def _describe_action(spec: ActionSpec) -> str:
    parts = [count_noun(spec.reals, "real")] if spec.reals else []
    if spec.choices:
        counts = " or ".join(map(str, sorted(set(spec.choices))))
        parts.insert(0, f"{count_noun(len(spec.choices), 'choice')} among {counts}")
    return " and ".join(parts)


def count_noun(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _with_space(space: str | None, encoding: str) -> str:
    return encoding if space is None else f"{space}, as {encoding}"
