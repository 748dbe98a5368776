"""Which opponents each game meets."""

from pathlib import Path

from actors.fleet import Cluster
from learner.setup.plan import Plan
from learner.setup.seating import has_league
from learner.training.matchmaking.apart import Apart
from learner.training.matchmaking.fixed import Matchmaker
from learner.training.matchmaking.league import League


def make_matchmaker(plan: Plan, cluster: Cluster, run: Path) -> Matchmaker:
    if plan.settings.cross_play_weight:
        return Apart(plan, cluster)
    return League(plan, cluster, run) if has_league(plan.train) else Matchmaker(plan, cluster)
