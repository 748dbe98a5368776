"""Decides who sits where: the person, the agent, and any other opponents."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.workers.games import record_game_use
from sparring.actors.workers.recorder import with_visible_scripts
from sparring.envs.catalogue import BUILT_IN
from sparring.envs.game import Game
from sparring.learner.browser.presenter import Presenter
from sparring.learner.config import resolve, stored
from sparring.learner.config.checks import check_fits
from sparring.learner.config.names import short_names
from sparring.learner.config.opponent_lists import expand_lists
from sparring.learner.config.opponents import ANY_SEAT, Opponent, read_opponents
from sparring.learner.config.plan import Plan, load_opponents
from sparring.learner.config.probe import load_once, survey_game
from sparring.learner.config.provenance import fingerprints_in, of_weights
from sparring.learner.config.seating import LEARNER, check_seats
from sparring.learner.evaluation.planning import NO_SWITCHES, plan_saved_test
from sparring.learner.metrics.terminal import limit_warnings
from sparring.learner.storage.pool_file import is_pool
from sparring.protocols.checkpoint import Opened, read_checkpoint, run_of
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Occupant, Weights
from sparring.protocols.partners import GENERATED, NO_PARTNERS
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import for_json

PERSON = Occupant("code", "a person")
EPISODES_WITHOUT_HISTORY = 5


@dataclass(frozen=True)
class MatchOptions:
    """What the user has said about the seats and the trial."""

    seat: str | None = None  # the person's, or with `watch` the one whose view is shown
    opponent: str | None = None  # a SPEC for the seats that are left
    episodes: int | None = None
    watch: bool = False
    show_game: bool = False


@dataclass(frozen=True)
class Match:
    """All that is needed to play trials with one agent."""

    name: str  # of the agent
    settings: Settings
    presenter: Presenter
    checkpoint: Opened | None  # None if the agent is a SPEC
    weights: Weights
    saved: dict[str, Weights]  # the saved opponents' weights, by source
    lineup: Lineup
    seat: int  # the person's, or the watched one
    agent_seats: tuple[int, ...]
    episodes: int

    @property
    def game(self) -> Game:
        return self.presenter.game

    @property
    def has_person(self) -> bool:
        return PERSON in self.lineup.occupants

    @cached_property
    def met(self) -> list[str]:
        """The fingerprints of all who play, which a clone of the recorded steps has met."""
        agent = [of_weights(self.weights)] if self.checkpoint else []
        return sorted(fingerprints_in(self.game, [_without_person(self.lineup)]).union(agent))

    @property
    def game_settings(self) -> dict[str, Any]:
        """The settings that say which game this is, as a dataset stores them."""
        settings = self.settings
        return {
            "game": settings.game,
            "game_args": for_json(settings.game_keywords),
            "horizon": settings.horizon,
            "max_items": settings.max_items,
        }

    @property
    def seats_text(self) -> str:
        def name(seat: int, who: Occupant) -> str:
            if seat in self.agent_seats:
                return self.name
            return short_names([who.source or who.kind])[0]

        names = self.game.spec.seat_names
        return ", ".join(f"{names[s]}: {name(s, o)}" for s, o in enumerate(self.lineup.occupants))


def make_matches(
    players: Sequence[str], options: MatchOptions, overrides: Mapping[str, Any]
) -> list[Match]:
    """Return a match for each of `players`, which are runs or SPECs.

    All have the same game, the same seat for the person and the same number of episodes.
    """
    runs = {player: _open_run(player, overrides) for player in players if _is_run(player)}
    shared = next((settings for _, settings in runs.values()), None)
    shared = shared or _settings_of_spec(players[0], overrides)
    longest = max((settings.history_size for _, settings in runs.values()), default=1)
    episodes = options.episodes or (longest if longest > 1 else EPISODES_WITHOUT_HISTORY)
    options, matches = replace(options, episodes=episodes), []
    for player, name in zip(players, _names(players), strict=True):
        checkpoint, settings = runs.get(player, (None, shared))
        matches.append(match := _make_match(player, name, checkpoint, settings, options, overrides))
        options = replace(options, seat=match.game.spec.seat_names[match.seat])
        for key, value in match.game_settings.items():
            if value != (first := matches[0].game_settings[key]):
                raise InputError(
                    f"{player} has {key} {value}, but {players[0]} has {first}. All must play one "
                    "game: name other runs, or set it for all by --game-arg or --horizon."
                )
    record_game_use(shared)
    return matches


def _is_run(player: str) -> bool:
    path = run_of(player)
    return path.exists() and path.suffix != ".py" and not is_pool(player)


def _names(players: Sequence[str]) -> list[str]:
    """Return a name for each player that tells it from the others, without needless folders."""
    texts = [str(Path(p).expanduser().resolve()) if _is_run(p) else p for p in players]
    if len(set(texts)) < len(texts):
        raise InputError("An agent is named twice. Name each one once.")
    return short_names(texts)


def _open_run(run: str, overrides: Mapping[str, Any]) -> tuple[Opened, Settings]:
    """Return the run's checkpoint, and its settings for a test."""
    checkpoint = read_checkpoint(run)
    # The placeholder saves loading the test's own opponents.
    placeholder = {"opponents": ["random"]} if len(checkpoint.weights.game.seats) > 1 else {}
    return checkpoint, _plan_test(checkpoint, {**overrides, **placeholder}).settings


@limit_warnings(at_most=0)  # They are about test pools, which mean nothing here.
def _plan_test(checkpoint: Opened, overrides: Mapping[str, Any]) -> Plan:
    return plan_saved_test(checkpoint, {**NO_SWITCHES, **overrides, "test_pass": 1})


def _settings_of_spec(spec: str, overrides: Mapping[str, Any]) -> Settings:
    prefix = spec.partition(":")[0]
    if "game" not in overrides and prefix not in BUILT_IN:
        raise InputError(f"There is no run {spec}. If it is an opponent's SPEC, add --game.")
    named = stored.with_absolute_files({"game": prefix, **overrides})
    return survey_game(resolve.resolve(None, named))


def _make_match(
    player: str,
    name: str,
    checkpoint: Opened | None,
    settings: Settings,
    options: MatchOptions,
    overrides: Mapping[str, Any],
) -> Match:
    game = load_once(settings)
    names = game.spec.seat_names
    check_seats(filter(None, [options.seat]), game.spec)
    if checkpoint:
        weights = replace(checkpoint.weights, game=game.spec)
        playable = {s: LEARNER for s, seat in enumerate(names) if seat in weights.policy_of_seat}
    else:
        weights = Weights(0, game.spec, {}, {}, {})
        playable = _seats_for(_read_spec(player, game, has_weights=False), game)

    if options.seat:
        seat = names.index(options.seat)
    elif options.watch:
        seat = min(playable, default=0)
    else:
        seat = next((s for s in range(len(names)) if s not in playable), 0)
    person = {} if options.watch else {seat: PERSON}
    agent = {s: who for s, who in playable.items() if s not in person}
    others: dict[int, Occupant] = {}
    if options.opponent is not None:
        opponent = _read_spec(options.opponent, game, has_weights=checkpoint is not None)
        agent, others = _share_seats(agent, opponent, game, person)
        name = name if agent else short_names([opponent.name])[0]
    elif checkpoint and not agent:
        agent = _unlearned_seats(name, weights, person)
    elif checkpoint and len(agent | person) < len(names):
        tested = _plan_test(checkpoint, overrides).test[0].occupants
        others = {s: who for s, who in enumerate(tested) if who != LEARNER}

    seated = others | agent | person
    for empty in (names[s] for s in range(len(names)) if s not in seated):
        raise InputError(f"{name} cannot play {empty}. Add --opponent SPEC, or choose a --seat.")
    occupants = tuple(
        replace(who, timeout_s=settings.opponent_timeout_s)
        if who.kind == "code" and who != PERSON
        else who
        for who in map(seated.__getitem__, range(len(names)))
    )
    lineup = Lineup(name, occupants, (-1,) * len(names))
    if GENERATED in lineup.sources("generated"):
        raise InputError(NO_PARTNERS)
    saved = load_opponents([_without_person(lineup)], game, dict.fromkeys(names, ""))
    lineup = with_visible_scripts(game, lineup, np.isin(np.arange(len(names)), list(agent)))
    if all(who.kind == "script" for who in lineup.occupants):
        raise InputError(
            "The game's own scripts only answer others' moves, so they cannot fill every seat. "
            "Add --opponent random, a run or your own code."
        )
    if checkpoint:
        for kind in ("learner", "self"):
            check_fits(weights, name, [lineup], kind, game.spec)
    presenter = Presenter(game, show_game=options.show_game)
    episodes = options.episodes or 1
    return Match(
        name, settings, presenter, checkpoint, weights, saved, lineup, seat, tuple(agent), episodes
    )


def _without_person(lineup: Lineup) -> Lineup:
    occupants = tuple(LEARNER if who == PERSON else who for who in lineup.occupants)
    return replace(lineup, occupants=occupants)


def _read_spec(text: str, game: Game, *, has_weights: bool) -> Opponent:
    """Return the opponent that a SPEC names. Of a pool, that is the first member."""
    opponent = read_opponents(expand_lists([text], game, "train"), game)[0]
    check_seats(opponent.by_seat.keys() - {ANY_SEAT}, game.spec)
    if opponent.is_copy and not has_weights:
        raise InputError(f"{text} stands for a run's own weights. Name the run instead.")
    return opponent


def _seats_for(opponent: Opponent, game: Game) -> dict[int, Occupant]:
    """Return the opponent's occupant for each seat that it can play. It must have one at least."""
    seats, refusal = {}, InputError()
    for seat, name in enumerate(game.spec.seat_names):
        if who := opponent.by_seat.get(name, opponent.by_seat.get(ANY_SEAT)):
            try:
                if who.kind == "script":
                    game.script(who.source, seat)
                seats[seat] = who
            except InputError as error:
                refusal = error
    if not seats:
        raise refusal
    return seats


def _share_seats(
    agent: dict[int, Occupant], opponent: Opponent, game: Game, person: Mapping[int, Occupant]
) -> tuple[dict[int, Occupant], dict[int, Occupant]]:
    """Return the agent's seats and the opponent's. If the agent could fill all, it keeps one."""
    others = {s: who for s, who in _seats_for(opponent, game).items() if s not in person}
    if ANY_SEAT not in opponent.by_seat:
        kept = {s: who for s, who in agent.items() if s not in others}
    else:
        kept = agent if others.keys() - agent.keys() else dict(list(agent.items())[:1])
    if not others.keys() - kept.keys():
        raise InputError(
            f"No seat is left that {opponent.name} can play. Choose another --seat, add --watch, "
            "or name it in the run's place, with --game."
        )
    return kept, others


def _unlearned_seats(
    name: str, weights: Weights, person: Mapping[int, Occupant]
) -> dict[int, Occupant]:
    """Return the other seats that the agent's policy fits, once the person has taken its own."""
    seats = weights.game.seats
    fitting = [s for s, seat in enumerate(seats) if s not in person and weights.policy_for(seat)]
    if fitting:
        logging.getLogger("sparring").warning(
            "Warning: %s never learned to play %s. Choose another --seat, or add --opponent.",
            name,
            ", ".join(seats[s].name for s in fitting),
        )
    return dict.fromkeys(fitting, LEARNER)
