"""Makes a run's generated partners, before the agent trains with them.

A population learns the game by self-play in one network, by the same loop as any run. Meanwhile a
sample is kept of what each seat saw, from which scripts learn what they can react to.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from time import perf_counter
from typing import Any

import numpy as np

from sparring.actors.fleet import Cluster
from sparring.learner.config.generated import needs_skill, own_kinds
from sparring.learner.config.plan import Plan
from sparring.learner.config.probe import measure_game
from sparring.learner.metrics.terminal import Terminal
from sparring.learner.storage.run_folder import RunFolder
from sparring.learner.training.envy import with_envy
from sparring.learner.training.fleets import start_rollouts
from sparring.learner.training.joint_rewards import others_rewards
from sparring.learner.training.learners import make_learner
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.learner.training.novices import Novices
from sparring.learner.training.partner_sample import (
    make_sample,
    no_steps,
    sample_steps,
    situation_width,
)
from sparring.learner.training.trainer import Trainer
from sparring.protocols.checkpoint import (
    Checkpoint,
    TrainingState,
    checkpoints_of,
    read_checkpoint,
    write_checkpoint,
)
from sparring.protocols.messages import Rollout, Weights
from sparring.protocols.origin import PARTNERS_FILE
from sparring.protocols.partners import with_earlier
from sparring.protocols.rows import Row
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.learning import ScheduleSettings
from sparring.protocols.settings.run import RunSettings
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.trajectory import Trajectory

UNFINISHED = "unfinished-partners"  # the folder in a run that holds the population's checkpoints
SAMPLE_ROWS, SAMPLE_FLOATS = 2000, 2**19  # the most that is kept for a seat
NEVER_BETTER = (
    "No generated partner has learned to earn more than random play, so none is competent. Give "
    "more --steps, reward progress in the game, or add partners of your own, as in "
    "--opponents generated bots.py:Mine."
)


def generate_partners(
    plan: Plan,
    cluster: Cluster,
    run: RunFolder,
    device: str,
    terminal: Terminal,
    interrupted: Callable[[], bool],
) -> tuple[Weights, list[str]]:
    """Return the partners of the run with this plan, and any warning if they were made just now."""
    if (file := run.path / PARTNERS_FILE).exists():
        return read_checkpoint(file).weights, []
    own = plan.partners
    assert own
    settings, folder = own.settings, RunFolder(run.path / UNFINISHED)
    checkpoint = (
        folder.newest_whole_checkpoint(terminal.say) if checkpoints_of(folder.path) else None
    )
    values, spaces = asdict(replace(settings, out=str(run.path))), own.spaces

    def write(weights: Weights, state: TrainingState | None) -> None:
        folder.save(Checkpoint(values, weights, state, spaces), keep=2)

    watcher = Watcher(own, cluster)
    rollouts = start_rollouts(own, cluster, watcher)
    learner = make_learner(own, checkpoint, device=device)
    parts = part(RunSettings, settings), part(ScheduleSettings, settings)
    with terminal.stage("Generating partners", settings.steps) as report:
        trainer = Trainer(*parts, learner, rollouts, [], report, write)
        trainer.begin(checkpoint.training if checkpoint else None)
        if trainer.run(perf_counter(), interrupted) == "signal":
            raise KeyboardInterrupt
    rollouts.fleet.close()

    # Among rivals, or where defecting pays, good play need not raise the mean return.
    is_team = measure_game(own.game).relation in ("team", "unknown")
    has_failed = needs_skill(own_kinds(plan.lineups)) and is_team and not watcher.has_improved()
    weights = with_earlier(learner.weights, watcher.novices.earlier)
    for index, seat in enumerate(own.game.spec.seats):
        steps, random_steps = watcher.steps[index], watcher.random_steps[index]
        sample = make_sample(steps, random_steps, seat, plan.settings.history_size)
        weights = sample.stored_in(weights, seat.name)
    with run.writing():
        write_checkpoint(file, Checkpoint(values, weights, None, spaces))
        shutil.rmtree(folder.path)
    return weights, [NEVER_BETTER] * has_failed


class Watcher(Matchmaker):
    """Self-play that keeps a sample of each seat's steps, earlier weights, and the returns.

    Where motives are mixed, it also pays each seat's envy.
    """

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        super().__init__(plan, cluster)
        self.seats, self.total_steps = plan.game.spec.seats, plan.settings.steps
        measured = measure_game(plan.game)
        self.has_envy = measured.relation == "mixed" and not measured.opposed
        self.steps = [no_steps(seat) for seat in self.seats]
        self.random_steps = [0] * len(self.seats)  # So many of the first rows are random play.
        self.returns: list[list[float]] = []  # by update: its episodes, their mean and variance
        self.novices = Novices()

    def training_data(self, rollout: Rollout) -> Mapping[str, Trajectory]:
        played = rollout.trajectories
        return with_envy(played, len(self.seats)) if self.has_envy else played

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        update = rollouts[0].update
        trajectories = [own for rollout in rollouts for own in rollout.trajectories.values()]
        share = sum(own.steps for own in trajectories) / self.total_steps
        self.novices.add_update(share, weights)
        # Half of the sample is the first update's random play, which shows most of what can happen.
        share = 0.5 if update == 0 else min(share / 2, 0.5)
        rng = stream(self.settings.seed, Purpose.PARTNERS, update)
        # Only random play is searched for a dilemma, so later steps need no others' rewards.
        others = [np.zeros(len(own.entries)) for own in trajectories]
        if update == 0:
            others = others_rewards(trajectories)
        for index, seat in enumerate(self.seats):
            wanted = min(SAMPLE_ROWS, SAMPLE_FLOATS / situation_width(seat)) * share / len(rollouts)
            count = int(wanted + rng.random())
            found = [
                sample_steps(own, paid, index, seat, count, rng)
                for own, paid in zip(trajectories, others, strict=True)
            ]
            self.steps[index] = np.concatenate([self.steps[index], *found])
        if update == 0:
            self.random_steps = [len(rows) for rows in self.steps]
        if len(reward := np.concatenate([rollout.episodes.reward for rollout in rollouts])):
            self.returns.append([len(reward), float(reward.mean()), float(reward.var())])
        return []

    def has_improved(self) -> bool:
        """Whether the last quarter's episodes earned clearly more than the first ones."""
        if len(self.returns) < 2:
            return True  # The episodes outlast the training, so nothing speaks against it.
        (count, first, variance), *rest = self.returns
        counts, means, variances = np.array(rest[3 * len(rest) // 4 :]).T
        error = np.sqrt(variance / count + variances.mean() / counts.sum())
        return bool(np.average(means, weights=counts) > first + 2 * error)

    def state(self) -> dict[str, Any]:
        steps = [rows.tobytes() for rows in self.steps]
        sample = {"steps": steps, "random_steps": self.random_steps}
        return sample | {"returns": list(self.returns), "novices": self.novices.state()}

    def load(self, state: dict[str, Any]) -> None:
        self.returns, self.random_steps = state["returns"], state["random_steps"]
        self.novices.load(state["novices"])
        self.steps = [
            np.frombuffer(content, np.float32).reshape(-1, empty.shape[1])
            for content, empty in zip(state["steps"], self.steps, strict=True)
        ]
