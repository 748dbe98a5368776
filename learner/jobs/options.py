"""What several commands share in working out their settings."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from envs.game import Game
from protocols.settings import Settings
from protocols.settings.fields import T
from protocols.settings.values import convert


def own_options(schema: type[T], given: Mapping[str, Any]) -> tuple[T, dict[str, Any]]:
    """A command's own options, and the settings among its keywords."""
    names = {field.name for field in fields(schema)}  # type: ignore[arg-type]
    own = convert(schema, {name: value for name, value in given.items() if name in names})
    return schema(**own), convert(Settings, {n: v for n, v in given.items() if n not in names})


def with_opponents(settings: Settings, game: Game) -> Settings:
    """The game's own opponents face its first seat. Random play fills any other gap."""
    names = game.spec.seat_names
    chosen = set(settings.seat if settings.player_id is None else names[settings.player_id :][:1])
    needs_none = (
        not chosen or chosen == set(names) or ("train" in game.pools and chosen == {names[0]})
    )
    if settings.opponents or needs_none:
        return settings
    return replace(settings, opponents=("random",))
