"""Finds the tests that the report draws on, and plays small ones where they are missing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from learner.jobs.report.groups import describe
from learner.jobs.report.runs import Record, Run, Test
from learner.jobs.test import NO_SWITCHES, plan_saved_test, run_saved_test
from learner.metrics.tables import cause_of
from protocols.checkpoint import read_checkpoint
from protocols.errors import InputError, RunError

TEST_S = 3.0  # what a test of the report's own should take, at the pace of the run's actors
LONGEST_TEST_S = 60.0
FEWEST_PASSES, MOST_PASSES = 2, 1000
LATENT_PASSES, LATENT_STEPS = 30, 50_000  # Every step's latent is saved, so keep those tests short.

SWITCH_SETTINGS = {*NO_SWITCHES, "pop_oldest_episode", "reward_drop_ratio", "test_episodes"}


@dataclass
class Evidence:
    """Each method returns a test of the run's newest weights, or notes why there is none."""

    may_play: bool
    announce: Callable[[str], None]
    gaps: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # (what, why): runs
    used: list[Test] = field(default_factory=list)

    def leave_out(self, what: str, why: str, runs: Iterable[Run]) -> None:
        names = self.gaps.setdefault((what, why), [])
        names += [run.name for run in runs if run.name not in names]

    def own_test(self, run: Run) -> Test | None:
        """Under the run's own settings. Failing that, training's last, of other weights."""
        what = "A test of the newest weights"
        test = self._largest(t for t in run.tests if not t.choices) or self._play(what, run, {})
        return test or next((run.test_of(row, {}) for row in run.progress_tests[-1:]), None)

    def switch_test(self, run: Run, choices: Record) -> Test | None:
        found = self._largest(test for test in run.tests if run.matches(test, choices))
        return found or self._play("Recovery after a switch", run, choices)

    def latent_test(self, run: Run) -> Test | None:
        what = "The map of latents"
        if run.settings.encoder == "none":
            self.leave_out(what, "A policy without an encoder has no latents.", [run])
            return None
        saved = (test for test in run.tests if test.latents_file and not test.switches)
        test = self._largest(saved) or self._play(what, run, NO_SWITCHES, latents=True)
        if test and not test.latents_file:
            self.leave_out(what, "The latents cannot be saved in the run's folder.", [run])
            return None
        return test

    def _largest(self, tests: Iterable[Test]) -> Test | None:
        test = max(tests, key=lambda test: test.trials, default=None)
        self.used += [test] if test else []
        return test

    def _play(self, what: str, run: Run, choices: Record, latents: bool = False) -> Test | None:
        try:
            if not self.may_play:
                raise InputError("No such test is saved, and --no-tests forbids playing one.")
            asked = choices | {"test_pass": _passes(run, choices, latents)}
            self.announce(f"Testing {run.name} for: {what.lower()}")
            result = run_saved_test(run.source, asked, latents)
        except (InputError, RunError) as error:
            self.leave_out(what, cause_of(str(error)), [run])
            return None
        test = run.test_of(result, asked, Path(file) if (file := result["file"]) else None)
        run.tests.append(test)
        self.used.append(test)
        return test


def switches_to_show(runs: Sequence[Run], run: Run) -> list[Record]:
    """Each way of switching that any of `runs` was tested on, else halfway through a trial."""
    saved = [
        {name: getattr(test.settings, name) for name in sorted(SWITCH_SETTINGS)}
        | {"test_episodes": test.result["episodes"]}
        for each in runs
        for test in each.tests
        if test.switches and test.choices.keys() <= SWITCH_SETTINGS
        # That of an earlier report, which must not change what this one shows.
        if not any(each.matches(test, choices) for choices in _halfway(each))
    ]
    return list({describe(choices): choices for choices in saved}.values()) or _halfway(run)


def _halfway(run: Run) -> list[Record]:
    size = run.settings.history_size
    switch = {"opponent_switch_schedule": (size // 2, size - size // 2), "test_episodes": size}
    return [NO_SWITCHES | switch] if size > 1 else []


def _passes(run: Run, choices: Record, latents: bool) -> int:
    """Sized from the run's metrics, not from the clock, so that a run always gets the same test."""
    plan = plan_saved_test(read_checkpoint(run.source), choices)
    if not run.updates or not (played := run.updates[-1]["episodes"]):
        return FEWEST_PASSES
    share = len(plan.test) * plan.settings.episodes_per_pass / played  # of training, in one pass
    pass_s = share * sum(row["game_s"] + row["inference_s"] for row in run.updates)
    if pass_s * FEWEST_PASSES > LONGEST_TEST_S:
        raise InputError(
            f"It would take some {pass_s * FEWEST_PASSES:.0f} s. Play it with sparring test, "
            f"{'with --dump-latents, ' * latents}and report again."
        )
    passes = max(int(min(TEST_S / pass_s, MOST_PASSES)), FEWEST_PASSES)
    if not latents:
        return passes
    storable = max(int(LATENT_STEPS / (share * run.updates[-1]["steps"])), FEWEST_PASSES)
    # No larger than training's own test, whose place it would take in the next report.
    return min(passes, storable, LATENT_PASSES, run.settings.test_pass)
