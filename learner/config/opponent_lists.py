"""Replaces a SPEC that names a Python list of opponents, `bots.py:POOL`, by its members' SPECs.

This imports the user's code, which reading a SPEC does not. So it is only for SPECs that the user
has given or trusts, and a run stores the members in place of the list.
"""

import hashlib
import inspect
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from sparring.actors.workers.isolation import import_deterministically
from sparring.envs.game import Game
from sparring.learner.config.opponents import (
    KEYWORDS,
    join_spec,
    members_of,
    names_pool,
    read_occupant,
    split_spec,
)
from sparring.learner.storage.pool_file import PARTS, Part
from sparring.protocols import import_paths, user_code
from sparring.protocols.errors import InputError
from sparring.protocols.settings import Settings
from sparring.protocols.settings.values import parse_arguments

MIN_TO_HOLD_OUT = 6  # A shorter list is split only if its SPEC names a part.


def with_list_members(settings: Settings, game: Game, *, announce: bool = False) -> Settings:
    """Return the settings with each list replaced by its members.

    If the run has no other test pool, the lists in --opponents provide it.
    """
    tested = expand_lists(settings.test_opponents, game, "test")
    has_test_pool = bool(tested) or settings.use_train_pool or settings.opponent_id is not None
    trained, held_out = list[str](), list[str]()
    for text in settings.opponents:
        train = test = _expand_spec(text, game, "train")
        if not has_test_pool and train != [text]:
            train = _expand_spec(text, game, "train", hold_out=True)
            test = _expand_spec(text, game, "test", hold_out=True)
        trained += train
        if train != test:
            held_out += test
            if announce:
                logging.getLogger("sparring").warning(
                    f"{text}: training meets {len(train)} opponents, and {len(test)} more are held "
                    "out for the test. To choose otherwise, give --test-opponents."
                )
    if held_out:  # Pools' folders would have given the test their held-out members too.
        held_out += [text for text in trained if names_pool(text, game)]
    return replace(
        settings,
        opponents=tuple(trained),
        test_opponents=tested or tuple(held_out),
        validation_opponents=expand_lists(settings.validation_opponents, game, "train"),
    )


def expand_lists(texts: Sequence[str], game: Game, part: Part) -> tuple[str, ...]:
    """Return the SPECs with each list replaced by its members. A split list means its `part`."""
    return tuple(member for text in texts for member in _expand_spec(text, game, part))


def _expand_spec(text: str, game: Game, part: Part, hold_out: bool = False) -> list[str]:
    """Return a SPEC for each combination of the members that `text` puts in its seats."""
    seats, weight = split_spec(text, game)
    choices = [_members(who, game, part, hold_out) for who in seats.values()]
    if choices == [[who] for who in seats.values()]:
        return [text]
    specs = []
    for members in product(*choices):
        by_seat, total = dict[str, str](), weight
        for seat, member in zip(seats, members, strict=True):
            own_seats, own_weight = split_spec(member, game)
            by_seat |= {own or seat: who for own, who in own_seats.items()}
            total *= own_weight
        specs.append(join_spec(by_seat, total))
    return specs


def _members(text: str, game: Game, part: Part, hold_out: bool) -> list[str]:
    """Return the members of the list that `text` names, or else `text` alone."""
    path, _, named = text.rpartition(":")
    if not (named in PARTS and import_paths.is_import_path(path)):
        path, named = text, ""
    if not import_paths.is_import_path(path) or list(members_of(text, game, part)) != [text]:
        return [text]
    if (occupant := read_occupant(path, game)).kind != "code":
        return [text]
    import_deterministically([occupant.source])
    if not isinstance(found := user_code.load(occupant.source), list | tuple | Mapping):
        return [text]

    wanted = part if hold_out and named != "test" else named
    if isinstance(found, Mapping) and found.keys() == set(PARTS):
        wanted = wanted or part
        return list(_name_members(f"{path}[{wanted}]", found[wanted], game))
    members = list(_name_members(path, found, game))
    is_split = named or (hold_out and len(members) >= MIN_TO_HOLD_OUT and "test" not in game.pools)
    return _part_of(members, wanted, path) if is_split else members


def _part_of(members: list[str], part: str, path: str) -> list[str]:
    """Return the "train" or the "test" part. A third is held out, by a hash of the names."""
    source = import_paths.split(path)[0]

    def rank(member: str) -> bytes:  # It must not depend on how the file's path was written.
        return hashlib.sha256(os.fsencode(member.replace(f"{source}:", ""))).digest()

    if len(distinct := sorted(set(members), key=rank)) < 2:
        raise InputError(f"{path} holds one opponent, so none can be held out. Add others to it.")
    held_out = set(distinct[: round(len(distinct) / 3)])
    return [member for member in members if (member in held_out) == (part == "test")]


def _name_members(path: str, found: Any, game: Game) -> Iterator[str]:
    """Yield a SPEC for each member of `found`, the list or dictionary that `path` names."""
    source = import_paths.split(path)[0]
    module = vars(user_code.import_source(source))
    items = list(found.items() if isinstance(found, Mapping) else enumerate(found))
    if not items:
        raise InputError(f"The list {path} is empty. Put opponents in it.")
    if _are_arguments([item for _, item in items], module, game):
        make = _only_class(path, module)
        yield from (_call(source, module, make(item)) or str(item) for _, item in items)
        return
    for key, item in items:
        place = f"{path}[{key}]"
        if isinstance(item, str | os.PathLike):
            yield f"{source}:{item}" if callable(module.get(str(item))) else str(item)
        elif spec := _call(source, module, item):
            yield spec
        elif not import_paths.is_import_path(place):
            raise InputError(f"The key {key!r} of {path} cannot stand in a SPEC. Use plain words.")
        elif not isinstance(item, list | tuple | Mapping):
            yield place
        elif isinstance(item, Mapping) and item.keys() <= set(game.spec.seat_names):
            yield join_spec(dict(zip(item, _name_members(place, item, game), strict=True)))
        else:
            yield from _name_members(place, item, game)


def _are_arguments(items: list[Any], module: Mapping[str, Any], game: Game) -> bool:
    """Return whether the items are plain numbers or words, and not all of them name opponents."""
    if not all(isinstance(item, str | int | float) for item in items):
        return False
    texts = list(map(str, items))
    return not any(sign in text for text in texts for sign in ":/=@~") and not all(
        text in KEYWORDS or text in game.pools or callable(module.get(text)) or os.path.exists(text)  # noqa: PTH110
        for text in texts
    )


def _only_class(path: str, module: Mapping[str, Any]) -> Any:
    """Return a function from a plain value to the module's one opponent that takes an argument."""
    from sparring.actors.play.bots.interface import INIT_EXTRAS, INIT_PARAMETERS, MOVE_METHODS

    given = {*INIT_PARAMETERS, *INIT_EXTRAS} - {"seed"}
    fitting = {
        kind: free[0]
        for kind in module.values()
        if inspect.isclass(kind) and kind.__module__ == module["__name__"]
        if any(hasattr(kind, name) for name in MOVE_METHODS if name not in ("step", "__call__"))
        if (free := [p for p in inspect.signature(kind).parameters if p not in given])
    }
    if len(fitting) != 1:
        raise InputError(
            f"{path} holds plain values, and its file has {len(fitting)} opponent classes that "
            "could take them. List the opponents themselves, as in "
            "[functools.partial(Bot, name=name) for name in NAMES]."
        )
    ((kind, parameter),) = fitting.items()
    return lambda value: partial(kind, **{parameter: value})


def _call(source: str, module: Mapping[str, Any], member: Any) -> str | None:
    """Return the SPEC that names the member without its list, if there is one."""
    is_call = type(member) is partial and not member.args
    code, keywords = (member.func, member.keywords) if is_call else (member, {})
    own_name = getattr(code, "__name__", None)
    if not (isinstance(own_name, str) and module.get(own_name) is code):
        return None
    arguments = []
    for key, value in sorted(keywords.items()):
        texts = (f"{key}={value}", f"{key}={value!r}")
        if not (text := next((t for t in texts if _reads_as(t, code, {key: value})), None)):
            return None
        arguments.append(text)
    return f"{source}:{own_name}" + (f"({','.join(arguments)})" if arguments else "")


def _reads_as(text: str, code: Any, keywords: Mapping[str, Any]) -> bool:
    try:
        return repr(parse_arguments(text, code)) == repr(keywords)
    except InputError:
        return False
