"""What a run is made from and whom it has met, by fingerprint and never by name."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sparring.actors.workers.games import game_fingerprint
from sparring.envs.game import Game
from sparring.learner.config.opponents import read_opponents
from sparring.learner.config.seating import Seating
from sparring.protocols import fingerprint, import_paths, trust
from sparring.protocols.checkpoint import Opened, Provenance, find_checkpoint, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Occupant, Weights
from sparring.protocols.origin import BEST_FILE
from sparring.protocols.partners import GENERATED, Partner
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag, part
from sparring.protocols.settings.run import SeatSettings
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.settings.values import convert

# Their text holds paths. A run's `inputs` stand for them.
PATH_SETTINGS = {"game", "opponents", "test_opponents", "frozen", "start_from", "population"}


class Identity(NamedTuple):
    """An opponent, however it is named and at whatever temperature it plays."""

    fingerprint: str
    family: str  # It is the same for all checkpoints of one run, which are no independent draws.


def make_provenance(
    settings: Settings,
    game: Game,
    train: Sequence[Lineup],
    test: Sequence[Lineup],
    validation: Sequence[Lineup],
    earlier: Provenance | None,
) -> Provenance:
    """Return the provenance of a run, or of one that is resumed with an `earlier` provenance.

    The game and the opponents must have been loaded, as their imports may extend Python's path.
    """
    inputs = {"game": game_fingerprint(settings), "opponents": lineups_fingerprint(train)}
    for name in trust.PART_ROLES:
        texts = getattr(settings, name) or ()
        codes = [texts] if isinstance(texts, str) else texts
        inputs[name] = fingerprint.of_values(list(map(fingerprint.of_code, codes)))
    inputs["population"] = fingerprint.of_values([_saved(run)[0] for run in settings.population])
    inputs["validation_opponents"] = lineups_fingerprint(
        validation if settings.validation_opponents else ()
    )
    tested = lineups_fingerprint(test)
    if settings.stop_reward is not None:  # Otherwise they do not shape the weights.
        inputs["test_opponents"] = tested
    met = fingerprints_in(game, train)
    if earlier:
        changed = sorted({*earlier.changed, *changed_inputs(earlier.inputs, inputs)})
        return Provenance(
            earlier.run, earlier.inputs | inputs, sorted(met | {*earlier.met}), tested, changed
        )

    if settings.start_from:
        with suppress(InputError):  # The learner reports that, if it needs the weights.
            ancestor = read_checkpoint(settings.start_from, to_play=False)
            inputs["start_from"] = ancestor.weights.sha256
            met |= met_by(ancestor, game)
    ignored = (settings_tagged("incidental") - {"seed"}) | PATH_SETTINGS | trust.PART_ROLES.keys()
    values = {name: value for name, value in asdict(settings).items() if name not in ignored}
    run = fingerprint.of_values(values, inputs)
    if any(sum(who.kind in ("learner", "self") for who in one.occupants) > 1 for one in train):
        met.add(run)  # It plays with itself, and so with all its own checkpoints.
    return Provenance(run, inputs, sorted(met), tested)


def with_met(provenance: Provenance, game: Game, lineups: Sequence[Lineup]) -> Provenance:
    """Return the provenance of weights that these line-ups have helped to choose."""
    return replace(provenance, met=sorted(fingerprints_in(game, lineups).union(provenance.met)))


def met_by(checkpoint: Opened, game: Game) -> set[str]:
    """Return the fingerprints of the opponents that have shaped or chosen these weights."""
    if checkpoint.provenance:
        return set(checkpoint.provenance.met)
    # An older release stored only their names, so what those name today is the best guess.
    settings, met = Settings(**convert(Settings, checkpoint.settings)), set[str]()
    pools = [settings.opponents or game.pools.get("train", ())]
    if checkpoint.origin.path.name == BEST_FILE:
        pools.append(settings.validation_opponents or game.pools.get("validation", ()))
    if checkpoint.training and checkpoint.training.reached:
        pools.append(settings.test_opponents or game.pools.get("test", ()))
    for pool in pools:
        with suppress(InputError):
            opponents = read_opponents(list(map(checkpoint.origin.relocate, pool)), game)
            seating = Seating(part(SeatSettings, settings), game, None)
            met |= fingerprints_in(game, seating.lineups(opponents))
    with suppress(InputError):
        if settings.start_from:
            ancestor = read_checkpoint(settings.start_from, to_play=False)
            # A relative path may lead back to this very run today.
            if ancestor.settings.get("start_from") != settings.start_from:
                met |= met_by(ancestor, game)
    return met


def mark_met(game: Game, test: Iterable[Lineup], met: Collection[str]) -> list[Lineup]:
    """Return the line-ups with their families, and marked if all their opponents are in `met`."""
    known, marked = set(met), []
    for lineup in test:
        opponents = identify(game, lineup)
        is_met = bool(opponents) and not any(map(known.isdisjoint, opponents))
        family = fingerprint.of_values(sorted({one.family for one in opponents}))
        marked.append(replace(lineup, in_training=is_met, family=family))
    return marked


def identify(game: Game, lineup: Lineup) -> set[Identity]:
    """Return the line-up's opponents, without the learner's own copies.

    A game's scripts count as one, since one SPEC may describe them all.
    """
    found, scripts = set(), []
    for seat, who in enumerate(lineup.occupants):
        if who.kind == "script":
            scripts.append(game.script(who.source, seat).tolist())
        elif who.kind == "saved":
            found.add(_saved(who.source)[0])
        elif who.kind == "generated" and (partner := Partner.parse(who.partner)):
            # Training with a kind meets its draws and conventions, but not the held-out ones.
            related = who if partner.held_out else replace(who, partner=partner.kind)
            found.add(Identity(*map(_occupant_fingerprint, (who, related))))
        elif who.kind not in ("learner", "self"):
            # A model is one opponent, whether it samples or plays greedily.
            file = import_paths.split(who.source)[0]
            if import_paths.is_file(file) and not file.endswith(".py"):
                who = replace(who, source=f"{file}:{import_paths.MODEL_MODES[0]}")
            found.add(Identity(*[_occupant_fingerprint(who)] * 2))
    if scripts:
        distinct = list(dict.fromkeys(map(tuple, scripts)))
        found.add(Identity(*[fingerprint.of_values(distinct)] * 2))
    return found


def lineups_fingerprint(lineups: Iterable[Lineup]) -> str:
    """Return the fingerprint of who plays in each seat of these line-ups, how, and how often."""
    return fingerprint.of_values(
        [
            (one.weight, [(_occupant_fingerprint(who), who.temperature) for who in one.occupants])
            for one in lineups
        ]
    )


def changed_inputs(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Return the settings that name other content now than before."""
    return sorted(name for name in before.keys() & now.keys() if before[name] != now[name])


def check_resume(earlier: Provenance | None, now: Provenance, accepted: Collection[str]) -> None:
    """Refuse to go on with edited code or weights, except in the settings that are `accepted`."""
    for name in changed_inputs(earlier.inputs, now.inputs) if earlier else ():
        if name not in accepted:
            raise InputError(
                f"The code, files or weights of {flag(name)} have changed since the run was saved, "
                "so it would mix two different trainings. Restore them, or begin a new run with "
                f"--start-from. To go on all the same, give the run's {flag(name)} again."
            )
        logging.getLogger("sparring").warning(
            "Warning: %s has changed since the run was saved. summary.json will say so.", flag(name)
        )


def of_weights(weights: Weights) -> str:
    """Return the fingerprint that these weights have as an opponent."""
    return weights.sha256[: fingerprint.LENGTH]


def fingerprints_in(game: Game, lineups: Iterable[Lineup]) -> set[str]:
    """Return the fingerprints of the line-ups' opponents."""
    return {one.fingerprint for lineup in lineups for one in identify(game, lineup)}


def _occupant_fingerprint(who: Occupant) -> str:
    if who.kind == "saved":
        identity, code = _saved(who.source)
        return fingerprint.of_values(identity.fingerprint, list(map(fingerprint.of_code, code)))
    if who.kind == "generated":
        made = GENERATED if who.source == GENERATED else _saved(who.source)[0].fingerprint
        return fingerprint.of_values(made, who.partner)
    return fingerprint.of_code(who.source) if who.kind == "code" else f"{who.kind} {who.source}"


def _saved(source: str) -> tuple[Identity, list[str]]:
    """Return a checkpoint's identity, and the import paths of its policies' own parts."""
    with suppress(InputError, OSError):
        status = (path := find_checkpoint(source)).stat()
        return _read_saved(path, status.st_mtime_ns, status.st_ino)
    return Identity(source, source), []  # A run's training opponents may be gone.


@lru_cache(4096)
def _read_saved(path: Path, *_version: int) -> tuple[Identity, list[str]]:
    checkpoint = read_checkpoint(path, to_play=False)
    weights, provenance = checkpoint.weights, checkpoint.provenance
    family = provenance.run if provenance else fingerprint.of_values(checkpoint.settings)
    code = [path for spec in weights.specs.values() for _, path in trust.named_parts(spec.settings)]
    return Identity(of_weights(weights), family), code
