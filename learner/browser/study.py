"""A study's file, its questions, and the counterbalanced orders of its agents."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.settings.files import read_text
from sparring.protocols.settings.syntax import parse_yaml

T = TypeVar("T")

MAX_ANSWER_CHARACTERS = 500
KEYS_OF_TYPE = {"scale": {"points", "labels"}, "choice": {"choices"}, "text": set[str]()}
Text = Annotated[str, msgspec.Meta(min_length=1)]
Answer = int | str  # a point of a scale from 1, a choice's index, or text


class Question(msgspec.Struct, frozen=True):
    question: Text
    type: Literal["scale", "choice", "text"] = "scale"
    points: Annotated[int, msgspec.Meta(ge=2, le=11)] = 7
    labels: tuple[Text, Text] = ("strongly disagree", "strongly agree")  # of the scale's ends
    choices: Annotated[tuple[Text, ...], msgspec.Meta(max_length=20)] = ()

    def accepts(self, answer: Answer) -> bool:
        if self.type == "text":
            return isinstance(answer, str) and len(answer) <= MAX_ANSWER_CHARACTERS
        is_scale = self.type == "scale"
        return answer in (range(1, self.points + 1) if is_scale else range(len(self.choices)))


class Study(msgspec.Struct, frozen=True):
    instructions: Text
    participants: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    title: Text = "A study"
    episodes: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None  # with each agent
    questions: Annotated[tuple[Question, ...], msgspec.Meta(max_length=20)] = ()
    closing: Text = "Thank you for taking part. You can close this page."


def read_study(path: Path) -> Study:
    """Read a study's file, or raise an InputError that says what is wrong in it."""
    try:
        given = _fields(parse_yaml(read_text(path.expanduser())), Study, "It")
        if isinstance(questions := given.get("questions"), list):
            given["questions"] = [_question(one, n) for n, one in enumerate(questions, 1)]
        for key in ("instructions", "participants"):
            if key not in given:
                raise InputError(f"It has no {key}. Add a line `{key}: ...`.")
        return _convert(given, Study, "")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _question(written: object, number: int) -> Question:
    place = f"Question {number}"
    if isinstance(written, dict) and len(written) == 1 and " " in str(*written):
        raise InputError(f"{place} has a colon, which YAML takes for a key's. Put it in quotes.")
    given = _fields({"question": written} if isinstance(written, str) else written, Question, place)
    kind = given.get("type", "choice" if "choices" in given else "scale")
    given["type"] = str(kind).lower()
    if given["type"] not in KEYS_OF_TYPE:
        raise InputError(f"{place}: type is {kind!r}. Write one of {', '.join(KEYS_OF_TYPE)}.")
    question = _convert(given, Question, f"{place}: ")
    for key in given.keys() - KEYS_OF_TYPE[question.type] - {"question", "type"}:
        raise InputError(f"{place} is of type {question.type}, which has no {key}. Remove one.")
    if question.type == "choice" and len(set(question.choices)) < max(len(question.choices), 2):
        raise InputError(f"{place} needs two or more choices that differ, as in [left, right].")
    return question


def _fields(written: object, schema: type[msgspec.Struct], place: str) -> dict[str, Any]:
    """Return the keys that are set, with all their values as plain text."""
    known = schema.__struct_fields__
    if not isinstance(written, dict):
        raise InputError(f"{place} must hold lines of `key: value`, with keys {', '.join(known)}.")
    given: dict[str, Any] = {}
    for spelling, value in written.items():
        if (key := str(spelling).strip().lower()) not in known:
            raise InputError(
                f"{place} has the key {spelling!r}.{suggestion(key, known)} "
                f"The keys are {', '.join(known)}."
            )
        if key in given:
            raise InputError(f"{place} sets {key} twice. Keep one.")
        if value not in ("", None):
            given[key] = [_plain(x) for x in value] if isinstance(value, list) else _plain(value)
    return given


def _plain(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "\n".join(line.rstrip() for line in value.strip().splitlines())


def _convert(given: dict[str, Any], schema: type[T], place: str) -> T:
    try:
        return msgspec.convert(given, schema, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        for word, plain in {"`int | null`": "a whole number", "`int`": "a whole number"}.items():
            problem = problem.replace(word, plain)
        problem = problem.replace("`str`", "text").replace("`array`", "a list")
        problem = problem.replace("`object`", "keys and values (put text with a colon in quotes)")
        key = re.split(r"\W", where)[0]
        found = f"{key} is {given[key]!r}. " if key in given else ""
        raise InputError(f"{place}{found}{problem}.") from None


def balanced_orders(count: int) -> list[tuple[int, ...]]:
    """Return a balanced Latin square of the agents 0 to `count` - 1 (Williams, 1949).

    Each agent is in each position equally often, and follows each other agent equally often. An
    odd count needs the mirrored rows too.
    """
    first = [(place + 1) // 2 if place % 2 else -place // 2 for place in range(count)]
    rows = [tuple((agent + shift) % count for agent in first) for shift in range(count)]
    return rows + [row[::-1] for row in rows] if count % 2 and count > 1 else rows


def check_answers(questions: Sequence[Question], answers: Sequence[Answer]) -> bool:
    """Return whether there is a valid answer to each question."""
    return len(answers) == len(questions) and all(map(Question.accepts, questions, answers))
