from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from sparring import InputError
from sparring.learner.browser.study import Question, Study, balanced_orders, read_study
from sparring.learner.storage.play_folder import read_trials
from tests.people import served, synchronous

STUDY = """\
title: Cards
participants: 4
episodes: 2
instructions: |
  Win chips.
  Then say how it went.
questions:
  - It played well.
  - question: Was it a person?
    choices: [yes, no]
  - {question: "Anything else?", type: text}
"""
SCRIPT = "kuhn:0.25,0.67"


@pytest.fixture
def study(out):
    (path := out.with_name("study.yaml")).write_text(STUDY)
    return path


def test_a_study_is_read_as_it_was_meant(study):
    questions = (
        Question("It played well.", "scale", 7),
        Question("Was it a person?", "choice", choices=("yes", "no")),
        Question("Anything else?", "text"),
    )
    meant = Study("Win chips.\nThen say how it went.", 4, "Cards", 2, questions)
    assert read_study(study) == meant
    study.write_bytes(
        STUDY.replace("title", "Title")
        .replace("text", "TEXT")
        .replace("\n", " \r\n")
        .encode("utf-16")
    )
    assert read_study(study) == meant


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (STUDY, "", "must hold lines of `key: value`"),
        ("participants: 4\n", "", "has no participants"),
        ("participants: 4", "participants: some", "participants is 'some'"),
        ("participants: 4", "participants: 10001", "<= 10000"),
        ("episodes", "episode", "Did you mean episodes?"),
        ("It played well.", "Rate this: it played well", "Question 1 has a colon"),
        ("[yes, no]", "[yes, yes]", "Question 2 needs two or more choices"),
        ("type: text", "type: text, points: 5", "Question 3 is of type text, which has no points"),
        ("type: text", "type: essay", "Question 3: type is 'essay'"),
    ],
)
def test_a_wrong_study_is_refused_with_its_cause(study, old, new, message):
    study.write_text(STUDY.replace(old, new))
    with pytest.raises(InputError) as error:
        read_study(study)
    assert str(error.value).startswith(f"{study}: ") and message in str(error.value)


@pytest.mark.parametrize("count", range(1, 8))
def test_each_agent_is_in_each_place_and_after_each_other_equally_often(count):
    orders = balanced_orders(count)
    places = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert all(sorted(order) == list(range(count)) for order in orders)
    assert len(places) == count**2 and len(set(places.values())) == 1
    assert len(neighbours) == count * (count - 1) and len(set(neighbours.values())) <= 1


@pytest.mark.slow
@synchronous
async def test_participants_meet_unnamed_agents_in_balanced_orders(out, study, kuhn):
    async with served(out, kuhn, "random", study=study) as play:
        people = [await play.person(link) for link in range(4)]
        for person in people:
            assert person.state["study"]["instructions"].startswith("Win chips.")
            await person.take_part()
    heard = "".join(text for person in people for text in person.heard)
    assert "Agent 2 of 2" in heard and "shark" not in heard and "random" not in heard

    records = read_trials(out)
    assert [record.agent for record in records] == ["shark", "random", "random", "shark"] * 2
    assert {(record.seat, len(record.scores), tuple(record.answers)) for record in records} == {
        ("player_1", 2, (1, 1, ""))
    }
    assert Path(out, "links.txt").stat().st_mode & 0o077 == 0
    stored = b"".join(f.read_bytes() for f in out.rglob("*.*") if f.name != "links.txt")
    for trace in ("127.0.0.1", "aiohttp", *(link.split("/")[-2] for link in play.links)):
        assert trace.encode() not in stored


@pytest.mark.slow
@synchronous
async def test_a_study_goes_on_where_its_server_stopped(out, study):
    agents, settings = (SCRIPT, "random"), {"game": "kuhn"}
    async with served(out, *agents, study=study, settings=settings) as before:
        asked, playing = await before.person(0), await before.person(1)
        await asked.play_trial()
        await playing.go_on()
        while not playing.state["scores"]:
            await playing.move(0)
    async with served(out, *agents, study=study, settings=settings) as after:
        assert [link[-33:] for link in after.links] == [link[-33:] for link in before.links]
        asked, playing = await after.person(0), await after.person(1)
        assert (asked.state["phase"], playing.state["phase"]) == ("questions", "instructions")
        for answers in ([], [0, 0, ""], [8, 0, ""], [1, 2, ""], [1, 0, 1], [1, 0, "x" * 501]):
            assert "refused" in await asked.send("answers", answers=answers)
        await asked.take_part()
        await playing.take_part()
        assert (await after.person(0)).state["phase"] == "done"
    played = [(record.agent, len(record.scores)) for record in read_trials(out)]
    assert played == [(SCRIPT, 2), ("random", 1), ("random", 2), ("random", 2), (SCRIPT, 2)]

    study.write_text(STUDY.replace("It played well", "It played badly"))
    with pytest.raises(InputError, match="differ from these in: questions"):
        async with served(out, *agents, study=study, settings=settings):
            pass
