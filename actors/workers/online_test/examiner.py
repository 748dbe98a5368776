"""What an evaluator actor holds during training: the test and the validation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from actors.fleet import Shared
from actors.workers.online_test.evaluator import Evaluator
from protocols import codec
from protocols.messages import Lineup
from protocols.results import TestResult
from protocols.settings.schema import EvaluatorSettings

TEST, VALIDATION = "test", "validation"


class Exam(NamedTuple):
    settings: EvaluatorSettings
    lineups: Sequence[Lineup]


class Examiner:
    def __init__(self, exams: Mapping[str, Exam]) -> None:
        self._evaluators = {name: Evaluator(*exam) for name, exam in exams.items()}

    def run(
        self, weights: Shared[codec.Packet], saved: Mapping[str, Shared[codec.Packet]], exam: str
    ) -> TestResult:
        return self._evaluators[exam].run(weights, saved)

    def close(self) -> None:
        for evaluator in self._evaluators.values():
            evaluator.close()
