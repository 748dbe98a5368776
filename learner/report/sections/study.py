"""The chapter of a study with people: the agents' scores and ratings, compared over participants.

Each participant meets every agent, so agents are compared within participants. In shapes, P counts
the participants who finished, K the agents and E the episodes of a trial.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import msgspec
import numpy as np

from sparring.learner.browser.study import Question, check_answers
from sparring.learner.evaluation.intervals import mean_over_runs
from sparring.learner.report.drawing import (
    add_legend,
    colour,
    draw_band,
    make_figure,
    set_episode_axis,
    to_plot,
)
from sparring.learner.report.page import Section, Table, TableCell, band_cells, metric_label
from sparring.learner.storage.play_folder import MANIFEST, TrialRecord, read_manifest, read_trials
from sparring.learner.storage.versioned_json import explain_read_errors
from sparring.protocols.arrays import Doubles
from sparring.protocols.errors import InputError

INTERVALS = "with Student's 95% intervals over the participants"
FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class StudyResults:
    title: str
    agents: list[str]  # [K]
    questions: list[Question]
    records: list[TrialRecord]  # all, with the trials that were broken off
    finished: list[list[TrialRecord]]  # [P][K]

    @property
    def scores(self) -> Doubles:
        """[P, K, E]"""
        return np.array([[trial.scores for trial in trials] for trials in self.finished])

    def answers(self, question: int) -> list[list[int | str]]:
        """[P][K]"""
        return [[(trial.answers or [])[question] for trial in trials] for trials in self.finished]


def read_study_results(folder: Path) -> StudyResults:
    manifest, records = read_manifest(folder), read_trials(folder)
    if "agents" not in manifest:
        raise InputError(f"{folder} holds games, but no study. Run sparring play with --study.")
    with explain_read_errors(folder / MANIFEST):
        title, agents = str(manifest["title"]), list(manifest["agents"])
        questions = msgspec.convert(manifest["questions"], list[Question])
    answered: dict[str | None, dict[str, TrialRecord]] = {}
    for record in records:
        if record.answers is not None:
            if not (record.is_finished and check_answers(questions, record.answers)):
                raise InputError(f"Trial {record.trial} in {folder} is damaged. Restore a copy.")
            answered.setdefault(record.participant, {})[record.agent] = record
    finished = [[met[a] for a in agents] for met in answered.values() if met.keys() >= set(agents)]
    if not finished:
        raise InputError(f"No participant has finished the study in {folder}. Report when one has.")
    return StudyResults(title, agents, questions, records, finished)


def study_sections(study: StudyResults) -> list[Section]:
    measures = {"score": study.scores.mean(2)}  # each [P, K]
    for name in study.finished[0][0].statistics:
        values = [[trial.statistics[name] for trial in trials] for trials in study.finished]
        measures[metric_label(name)] = np.array(values, float).mean(2)
    tables = []
    for number, question in enumerate(study.questions):
        name = f"Q{number + 1}. {question.question}"
        if question.type == "scale":
            low, high = question.labels
            label = f"{name} (1: {low}; {question.points}: {high})"
            measures[label] = np.array(study.answers(number), float)
        else:
            tabulate = _choice_table if question.type == "choice" else _text_table
            tables.append(tabulate(study, number, name))
    return [
        Section(
            "Agents", tables=[_mean_table(study, measures), *_difference_table(study, measures)]
        ),
        _episodes_section(study),
        *([Section("Other answers", tables=tables)] if tables else []),
        Section("Participants", tables=_participant_tables(study)),
    ]


def study_tables(study: StudyResults) -> dict[str, bytes]:
    """Return CSV files by name, with all that every participant did, finished or not."""
    counted = {trial.trial for trials in study.finished for trial in trials}
    metrics = list(study.finished[0][0].statistics)
    keys = ["participant", "trial", "agent", "position", "in_report"]
    episodes: list[Sequence[object]] = [[*keys, "episode", "score", *metrics]]
    answers: list[Sequence[object]] = [[*keys, "question", "answer"]]
    numbers: dict[str | None, int] = {}
    for trial in study.records:
        participant = numbers.setdefault(trial.participant, len(numbers) + 1)
        position = trial.order.index(trial.agent) + 1
        key = participant, trial.trial, trial.agent, position, int(trial.trial in counted)
        for episode, score in enumerate(trial.scores):
            episodes.append(
                [*key, episode, score, *(trial.statistics[m][episode] for m in metrics)]
            )
        for question, answer in zip(study.questions, trial.answers or (), strict=False):
            shown = question.choices[int(answer)] if question.type == "choice" else answer
            answers.append([*key, question.question, shown])
    return {"episodes.csv": _to_csv(episodes), "answers.csv": _to_csv(answers)}


def _mean_table(study: StudyResults, measures: dict[str, Doubles]) -> Table:
    rows = [[TableCell(name), *band_cells(mean_over_runs(x))] for name, x in measures.items()]
    caption = (
        f"Means of {len(study.finished):,} participants, {INTERVALS}. A score is an episode's."
    )
    return Table(caption, ["", *study.agents], rows)


def _difference_table(study: StudyResults, measures: dict[str, Doubles]) -> list[Table]:
    if not (pairs := list(combinations(range(len(study.agents)), 2))):
        return []
    first, second = np.array(pairs).T
    rows = [
        [TableCell(name), *band_cells(mean_over_runs(values[:, first] - values[:, second]))]
        for name, values in measures.items()
    ]
    caption = (
        f"Differences within each participant, {INTERVALS}. An interval that leaves out 0 shows a "
        "difference. None is widened for the number of comparisons."
    )
    return [
        Table(caption, ["", *(f"{study.agents[a]} − {study.agents[b]}" for a, b in pairs)], rows)
    ]


def _episodes_section(study: StudyResults) -> Section:
    figure, [axes] = make_figure(1, 1)
    scores = study.scores
    for index, agent in enumerate(study.agents):
        episodes = np.arange(1, scores.shape[2] + 1)
        draw_band(axes, episodes, mean_over_runs(scores[:, index]), index, agent)
    set_episode_axis(axes)
    axes.set_ylabel("the participant's score")
    add_legend(figure)
    caption = f"The mean score in each episode, {INTERVALS}. People adapt too, as the agents do."
    return Section("Through a trial", [to_plot("study-scores", figure, caption)])


def _choice_table(study: StudyResults, number: int, name: str) -> Table:
    from scipy.stats import binomtest  # It is slow to import.

    answers, rows = np.array(study.answers(number)), []
    for index, choice in enumerate(study.questions[number].choices):
        cells = [TableCell(choice)]
        for count in (answers == index).sum(0).tolist():
            low, high = binomtest(count, len(answers)).proportion_ci(method="wilson")
            cells.append(TableCell(f"{count / len(answers):.0%}", f"{low:.0%} to {high:.0%}"))
        rows.append(cells)
    return Table(f"{name} Shares, with Wilson's 95% intervals.", ["", *study.agents], rows)


def _text_table(study: StudyResults, number: int, name: str) -> Table:
    answers = study.answers(number)
    rows = [
        [TableCell(agent, colour=colour(index)), TableCell(str(own[index]))]
        for index, agent in enumerate(study.agents)
        for own in answers
        if str(own[index]).strip()
    ]
    return Table(name, ["agent", "answer"], rows, text_columns=2, collapsed=len(rows) > 12)


def _participant_tables(study: StudyResults) -> list[Table]:
    orders = {trial.participant: tuple(trial.order) for trial in study.records}
    finished = [tuple(trials[0].order) for trials in study.finished]
    rows = [
        [TableCell(text) for text in (", ".join(order), str(begun), str(finished.count(order)))]
        for order in sorted(set(orders.values()))
        if (begun := list(orders.values()).count(order))
    ]
    broken_off = sum(bool(trial.scores) and not trial.is_finished for trial in study.records)
    caption = (
        "The orders in which the agents were met. Only those who finished count above. Trials that "
        f"were broken off after an episode or more: {broken_off:,}."
    )
    places = [[trials[0].order.index(agent) for agent in study.agents] for trials in study.finished]
    by_position = np.take_along_axis(study.scores.mean(2), np.argsort(places, axis=1), axis=1)
    positions = Table(
        f"The score by position in the order, {INTERVALS}. A rise is the effect of practice.",
        ["", *(f"agent {place + 1}" for place in range(len(study.agents)))],
        [[TableCell("score"), *band_cells(mean_over_runs(by_position))]],
    )
    return [Table(caption, ["order", "began", "finished"], rows), positions]


def _to_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Return the rows as CSV. Text that a spreadsheet would run as a formula gets a ' in front."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
        return f"'{value}" if is_formula else value

    # Text is always quoted, so that a spreadsheet that splits at semicolons finds no cell in it.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")
