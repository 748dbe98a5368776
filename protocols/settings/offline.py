"""Settings of offline evaluation during training, and the options of the offline commands."""

from typing import Literal, get_args

from sparring.protocols.settings.fields import section, setting

Estimator = Literal["is", "pdis", "wis", "wpdis", "fqe", "dr"]
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
BATCH_SIZE = 65_536


@section("resume incidental")
class OfflineSettings:
    """Offline evaluation during training."""

    offline_data: str | None = setting(None, "recorded play to evaluate on", "clone")
    offline_every: int | None = setting(
        None, "updates between evaluations", "clone", low=1, unset="a tenth of the run"
    )
    offline_evaluators: int = setting(
        1, "their actors; 0 evaluates in the learner's process", low=0, high=64
    )
    offline_estimators: tuple[Estimator, ...] = setting(
        ("is", "pdis", "wis", "wpdis"), "the estimates to make", "clone"
    )
    offline_batch_size: int = setting(
        BATCH_SIZE, "steps that an evaluator reads at a time", "clone", low=1
    )
    offline_passes: float = setting(
        1.0, "its passes over the data; 0.1 reads the first tenth", "clone", above=0
    )
    offline_skip_unfinished: bool = setting(
        False, "leave out episodes that the data holds only in part"
    )


@section()
class EstimateOptions:
    """The estimate."""

    estimators: tuple[Estimator, ...] = setting(ESTIMATORS, "the estimates to make")
    seat: tuple[str, ...] = setting((), "the seats to estimate for", unset="those that learned")
    discount: float = setting(1.0, "γ within an episode", low=0, high=1, alias="gamma")
    greedy: bool = setting(False, "judge the policy that takes its likeliest action")
    seed: int = setting(1, "for the bootstrap and fitted Q evaluation", low=0, high=2**63 - 1)
    batch_size: int = setting(BATCH_SIZE, "steps that are read at a time", low=1)
    skip_unfinished: bool = setting(False, "leave out episodes that the data holds only in part")

    @property
    def needs_probabilities(self) -> bool:
        """Whether an estimator needs the behaviour policy's action probabilities."""
        return any(name != "fqe" for name in self.estimators)

    @property
    def needs_q(self) -> bool:
        """Whether an estimator needs a fitted Q function."""
        return "fqe" in self.estimators or "dr" in self.estimators


@section()
class RecordOptions:
    """The recording."""

    episodes: int = setting(1000, "episodes to record", low=1, high=2**40)
    temperature: float | None = setting(
        None, "of a network's actions; above 1 it explores more", low=0
    )
    all_seats: bool = setting(False, "record the opponents' seats too")


@section()
class CloneOptions:
    """Cloning."""

    batch_size: int = setting(512, "steps in each update", low=1)
    skip_unfinished: bool = setting(False, "leave out episodes that the data holds only in part")
