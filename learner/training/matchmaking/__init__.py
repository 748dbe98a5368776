"""Matchmaking, which chooses the opponents of each training game."""

from pathlib import Path

from sparring.actors.fleet import Cluster
from sparring.learner.config.plan import Plan
from sparring.learner.config.seating import has_league
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.learner.training.matchmaking.league import League


def make_matchmaker(plan: Plan, cluster: Cluster, run: Path) -> Matchmaker:
    """Return the matchmaker that the plan needs. A league keeps its snapshots in `run`."""
    return League(plan, cluster, run) if has_league(plan.train) else Matchmaker(plan, cluster)
