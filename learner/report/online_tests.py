"""Finds the online tests that the report shows, and plays small ones where they are missing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sparring.learner.evaluation.online_test import run_saved_test
from sparring.learner.evaluation.planning import NO_SWITCHES, plan_saved_test
from sparring.learner.metrics.text import shorten_error
from sparring.learner.report.groups import format_settings
from sparring.learner.report.page import LeftOut
from sparring.learner.report.runs import OnlineTest, Run, Values
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError, RunError

# How long a test that the report plays should take, and may take, at the pace of the run's actors.
TARGET_TEST_S, MAX_TEST_S = 3.0, 60.0
MIN_PASSES, MAX_PASSES = 2, 1000
# A test with --dump-latents saves the latent of every step, so it is kept short.
MAX_LATENT_PASSES, MAX_LATENT_STEPS = 30, 50_000

SWITCH_SETTINGS = {*NO_SWITCHES, "pop_oldest_episode", "reward_drop_ratio", "test_episodes"}
SWITCH_TOPIC = "Recovery after a switch"  # its name in the list of what is left out


@dataclass
class OnlineTestFinder:
    """Each method returns a test of a run's reported weights, or notes in `left_out` why not."""

    may_play: bool
    say: Callable[[str], None]
    left_out: LeftOut = field(default_factory=LeftOut)
    shown: list[OnlineTest] = field(default_factory=list)  # the tests that sections have taken

    def main_test(self, run: Run) -> OnlineTest | None:
        """Return a test under the run's own settings, or else training's last, of other weights."""
        test = self._largest(test for test in run.tests if not test.overrides)
        test = test or self._play("A test of the newest weights", run, {})
        if test is None and run.training_tests:
            return run.make_test(run.training_tests[-1], {})
        return test

    def switch_test(self, run: Run, options: Values) -> OnlineTest | None:
        """Return a test in which the opponent changes as `options` say."""
        saved = self._largest(test for test in run.tests if run.matches(test, options))
        return saved or self._play(SWITCH_TOPIC, run, options)

    def latents_test(self, run: Run) -> OnlineTest | None:
        """Return a test whose latents were saved."""
        what = "The map of latents"
        if run.settings.encoder == "none":
            self.left_out.add(what, "A policy without an encoder has no latents.", [run.name])
            return None
        saved = (test for test in run.tests if test.latents_file and not test.has_switches)
        test = self._largest(saved) or self._play(what, run, NO_SWITCHES, dump_latents=True)
        if test and not test.latents_file:
            self.left_out.add(what, "The latents cannot be saved in the run's folder.", [run.name])
            return None
        return test

    def _largest(self, tests: Iterable[OnlineTest]) -> OnlineTest | None:
        if test := max(tests, key=lambda test: test.trials, default=None):
            self.shown.append(test)
        return test

    def _play(
        self, what: str, run: Run, options: Values, dump_latents: bool = False
    ) -> OnlineTest | None:
        """Play a test and save it in the run. `what` names the part of the report that needs it."""
        try:
            if not self.may_play:
                raise InputError("No such test is saved, and --no-tests forbids playing one.")
            options = options | {"test_pass": _choose_passes(run, options, dump_latents)}
            self.say(f"Testing {run.name} for: {what.lower()}")
            result = run_saved_test(run.source, options, dump_latents)
        except (InputError, RunError) as error:
            self.left_out.add(what, shorten_error(str(error)), [run.name])
            return None
        test = run.make_test(result, options, Path(file) if (file := result["file"]) else None)
        run.tests.append(test)
        self.shown.append(test)
        return test


def switch_options(all_runs: Sequence[Run], run: Run) -> list[Values]:
    """Return the options of each switching test to show for `run`.

    These are the ones that the user has tested any of `all_runs` with. If there are none, the
    opponent changes halfway through a trial.
    """
    saved = [
        {name: getattr(test.settings, name) for name in sorted(SWITCH_SETTINGS)}
        | {"test_episodes": test.result["episodes"]}
        for other in all_runs
        for test in other.tests
        if test.has_switches and test.overrides.keys() <= SWITCH_SETTINGS
        # An earlier report may have played the default, and that must not change this report.
        if not any(other.matches(test, options) for options in _switch_halfway(other))
    ]
    distinct = {format_settings(options): options for options in saved}
    return list(distinct.values()) or _switch_halfway(run)


def _switch_halfway(run: Run) -> list[Values]:
    """Return the options of the default switching test, or none if a trial is one episode."""
    size = run.settings.history_size
    switch = {"opponent_switch_schedule": (size // 2, size - size // 2), "test_episodes": size}
    return [NO_SWITCHES | switch] if size > 1 else []


def _choose_passes(run: Run, options: Values, dump_latents: bool) -> int:
    """Return the passes of a test that takes about TARGET_TEST_S, or refuse one that is too slow.

    The pace comes from the run's metrics and not from a clock, so a run always gets the same test.
    """
    plan = plan_saved_test(read_checkpoint(run.source), options)
    if not run.updates or not (trained_episodes := run.updates[-1]["episodes"]):
        return MIN_PASSES
    pass_fraction = len(plan.test) * plan.settings.episodes_per_pass / trained_episodes
    pass_s = pass_fraction * sum(row["game_s"] + row["inference_s"] for row in run.updates)
    if pass_s * MIN_PASSES > MAX_TEST_S:
        command = "sparring test --dump-latents" if dump_latents else "sparring test"
        raise InputError(
            f"It would take about {pass_s * MIN_PASSES:.0f} s. Play it with {command}, "
            "and report again."
        )
    passes = max(int(min(TARGET_TEST_S / pass_s, MAX_PASSES)), MIN_PASSES)
    if not dump_latents:
        return passes
    storable = max(int(MAX_LATENT_STEPS / (pass_fraction * run.updates[-1]["steps"])), MIN_PASSES)
    # If it were larger than training's own test, it would become the next report's main test.
    return min(passes, storable, MAX_LATENT_PASSES, run.settings.test_pass)
