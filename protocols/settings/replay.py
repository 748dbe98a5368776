"""Settings: learning action values from replay."""

from protocols.settings.fields import section, setting


@section()
class ExplorationSettings:
    """Exploration, for dqn, apex, vdn and qmix."""

    epsilon: float = setting(
        0.02, "the share of random moves, once it has fallen from 1", low=0, high=1, released=0.02
    )
    epsilon_share: float = setting(
        0.2, "the share of --steps over which it falls", above=0, high=1, released=0.2
    )
    epsilon_ladder: float = setting(
        0.0, "game i of N plays with ε to the power 1 + this · i / (N − 1)", low=0, released=0.0
    )


@section()
class ReplaySettings:
    """Replay, for dqn, apex, vdn and qmix."""

    replay_size: int = setting(
        200_000, "entries that it holds (fitted to the game)", low=1, high=2**40, released=200_000
    )
    replay_ratio: float = setting(
        4.0,
        "steps learned for each step played (fitted to --steps)",
        above=0,
        high=1024,
        released=4.0,
    )
    prioritisation: float = setting(
        0.0,
        "the power of an error that is its priority; 0 samples evenly",
        low=0,
        high=1,
        released=0.0,
    )
    n_steps: int = setting(3, "rewards that a target sums", low=1, high=128, released=3)
    target_every: int = setting(1, "updates between the target network's copies", low=1, released=1)
