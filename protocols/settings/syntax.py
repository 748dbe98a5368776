"""Parses YAML and TOML, with limits on their depth and size."""

import tomllib
from typing import Any

import yaml

from sparring.protocols.errors import InputError

MAX_DEPTH = 16
MAX_VALUES = 100_000
UNTAGGED, STANDARD = "?", "tag:yaml.org,2002:"
ALLOWED_TAGS = {  # by kind of node
    "scalar": ("str", "int", "float", "bool", "null"),
    "sequence": ("seq", "python/tuple"),
    "mapping": ("map",),
}


class Unquoted(str):
    """Text that was written without quotes, and so may stand for a number or a truth value."""


class _Loader(yaml.BaseLoader):
    """Leaves nodes untagged, instead of guessing their types."""

    def resolve(self, *_: object) -> str:
        return UNTAGGED


def parse_yaml(text: str) -> Any:
    """Parse YAML, and leave unquoted values as `Unquoted` text.

    A setting's type then decides what they mean. YAML 1.1 itself would take 3e-4 for text, and 010
    for eight.
    """
    try:
        # The composer is recursive, so check the depth before it can overflow the stack.
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            _check_size(depth, 0)
        root = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"This is not valid YAML: {' '.join(str(error).split())}") from None
    count = 0

    def build(node: yaml.Node, depth: int) -> Any:
        nonlocal count
        count += 1
        _check_size(depth, count)  # Aliases can multiply a small file.
        _check_tag(node)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        table, merged = {}, dict[Any, Any]()
        for key_node, value_node in node.value:
            key, value = build(key_node, depth + 1), build(value_node, depth + 1)
            line = key_node.start_mark.line + 1
            if isinstance(key, list | dict):
                raise InputError(f"The key on line {line} must be text or a number.")
            if isinstance(key, Unquoted) and key == "<<":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise InputError(f"The merge key << on line {line} takes only tables.")
                    merged = other | merged  # In a YAML merge, the first table wins.
            elif key in table:
                raise InputError(f"{key} is set twice, again on line {line}. Keep one.")
            else:
                table[key] = value
        return merged | table

    return None if root is None else build(root, 0)


def _check_tag(node: yaml.Node) -> None:
    if node.tag != UNTAGGED and node.tag.removeprefix(STANDARD) not in ALLOWED_TAGS[node.id]:  # type: ignore[attr-defined]
        tag, line = node.tag.replace(STANDARD, "!!"), node.start_mark.line + 1
        raise InputError(f"The tag {tag} on line {line} has no meaning here. Write a plain value.")


def _scalar(node: yaml.ScalarNode) -> Any:
    """Return text for a node without a tag, and otherwise a value of the tag's type."""
    if node.tag == UNTAGGED:
        return node.value if node.style else Unquoted(node.value)
    try:
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (ValueError, LookupError):
        tag, line = node.tag.replace(STANDARD, "!!"), node.start_mark.line + 1
        raise InputError(
            f"{node.value!r} on line {line} is no {tag}. Change one of them."
        ) from None


def parse_toml(text: str) -> Any:
    """Parse TOML, within the same limits as YAML."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"This is not valid TOML: {error}. Text such as 5M needs quotes."
        ) from None
    except RecursionError:
        raise InputError(f"Settings may nest {MAX_DEPTH} deep.") from None
    level, depth = [table], 0
    while level:
        _check_size(depth, len(level))
        level = [
            item
            for value in level
            if isinstance(value, dict | list)
            for item in (value.values() if isinstance(value, dict) else value)
        ]
        depth += 1
    return table


def _check_size(depth: int, count: int) -> None:
    if depth > MAX_DEPTH or count > MAX_VALUES:
        raise InputError(f"Settings may nest {MAX_DEPTH} deep and hold {MAX_VALUES:,} values.")
