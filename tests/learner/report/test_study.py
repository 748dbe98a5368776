import csv

import pytest

import sparring
from sparring.learner.report.sections.study import read_study_results, study_sections
from sparring.learner.storage.play_folder import TrialRecord, write_manifest, write_trial

MARKUP, FORMULA = "<script>alert(1)</script>", '=HYPERLINK("x");@y'
QUESTIONS = [
    {"question": MARKUP},
    {"question": "A person?", "type": "choice", "choices": ["yes", "no"]},
    {"question": "Why?", "type": "text"},
]


@pytest.fixture
def study(tmp_path):
    """Three of unequal skill finish. With `a` they score 1, 2 and 3 more than with `b`."""
    write_manifest(tmp_path, {"title": MARKUP, "agents": {"a": 0, "b": 0}, "questions": QUESTIONS})
    trials = [
        ("p", "ab", "a", [0, 2], [7, 0, FORMULA]),
        ("p", "ab", "b", [0, 0], [4, 1, ""]),
        ("q", "ba", "b", [500], None),  # The server was stopped.
        ("q", "ba", "b", [10, 10], [4, 0, MARKUP]),
        ("q", "ba", "a", [12, 12], [6, 0, ""]),
        ("r", "ab", "a", [23, 23], [5, 0, ""]),
        ("r", "ab", "b", [20, 20], [4, 1, ""]),
        ("s", "ba", "b", [-900, -900], [1, 1, ""]),  # This one left after the first agent.
    ]
    for number, (who, order, agent, scores, answers) in enumerate(trials, 1):
        record = TrialRecord(number, agent, None, "seat", 0, 0, {}, 2, scores)
        record.participant, record.order, record.answers = who, list(order), answers
        write_trial(tmp_path, record)
    return tmp_path


def cells(table):
    return [[(cell.text, cell.detail) for cell in row[1:]] for row in table.rows]


def test_agents_are_compared_within_the_participants_who_finished(study):
    agents, _, answers, participants = study_sections(read_study_results(study))
    means, differences = map(cells, agents.tables)
    # Student's t with 2 degrees of freedom is 4.303, and the differences' standard error 1/√3.
    assert [numbers(row[0]) for row in differences] == [
        pytest.approx([2, -0.484, 4.484], abs=0.01)
    ] * 2
    assert numbers(means[0][1]) == pytest.approx([10, -14.84, 34.84], abs=0.1)
    assert cells(answers.tables[0])[0] == [("100%", "44% to 100%"), ("33%", "6% to 79%")]
    assert [[text for text, _ in row] for row in cells(participants.tables[0])] == [
        ["2", "2"],
        ["2", "1"],
    ]


def numbers(cell):
    return [float(word.replace("−", "-")) for word in " ".join(cell).split() if word != "to"]


def test_text_stays_text_in_the_page_and_the_tables(study, no_rendering):
    report = sparring.report(study)
    assert "<script" not in report.file.read_text() and "&lt;script" in report.file.read_text()
    episodes, answers = (
        list(csv.DictReader(file.read_text("utf-8-sig").splitlines())) for file in report.tables
    )
    assert [row["answer"] for row in answers[:3]] == ["7", "yes", f"'{FORMULA}"]
    assert [(row["score"], row["in_report"]) for row in episodes if row["participant"] == "4"] == [
        ("-900.0", "0")
    ] * 2


def test_a_study_that_nobody_has_finished_is_refused(study):
    for file in sorted((study / "trials").iterdir())[1:]:
        file.unlink()
    with pytest.raises(sparring.InputError, match="No participant has finished"):
        sparring.report(study)
