"""Settings: the policy. Checkpoints hold these, so a new one needs a step in migrations.py."""

from collections import ChainMap
from typing import Any, Literal

from sparring.protocols.registries import ENCODERS
from sparring.protocols.settings.fields import section, setting


@section("clone")
class PolicySettings:
    """The policy and its history."""

    history_size: int = setting(
        1, "episodes in a trial", "test record adversary", low=1, high=100_000
    )
    encoder: str = setting(
        "none",
        "what sums up the history",
        choices=ChainMap[str, Any]({"none": None}, ENCODERS),
        pluggable=True,
        auto="none without a --history-size; forecast for a small discrete game; else recall",
    )
    history_width: int = setting(64, "width of the encoder's layers", low=1, high=8192)
    recall_window: int = setting(
        64,
        "the latest steps that recall searches",
        low=1,
        high=4096,
        auto="64, or the steps of a shorter trial of fixed length",
    )
    hidden: tuple[int, ...] = setting((64, 64), "layers of actor and critic", low=1, high=8192)
    network: str | None = setting(
        None,
        "module:factory of your own torch network for observations",
        "adversary",
        pluggable=True,
    )
    convolutions: Literal["patches", "overlapping"] = setting(
        "overlapping",
        "the network for pictures; overlapping kernels cost several times as much",
        auto="patches in a game with pictures, unless --start-from has others",
    )
    fused: bool = setting(
        True,
        "run small networks compiled, which rounds differently",
        auto="on, unless a layer is wider than 256",
    )
    greedy_values: bool = setting(
        False, "the actor outputs action values and takes the best; --algo sets this"
    )
    central_critic: bool = setting(
        False,
        "the critic reads the global state, or else all seats' observations",
        auto="on for a team, and for two rivals that both learn",
    )
    gradient_span: int = setting(32, "entries in the GRU's truncated backpropagation", low=1)
    use_meta_episode: bool = setting(True, "history and returns run across a trial's episodes")
    last_episode_only: bool = setting(False, "the history is the previous episode alone", "test")
    self_obs_mode: bool = setting(True, "entries hold the seat's observation, not the opponent's")
    self_action_mode: bool = setting(True, "entries hold the seat's action, not the opponent's")
    has_rew_done: bool = setting(True, "entries hold the reward and an end flag")
    has_meta_time_step: bool = setting(False, "entries hold the episode's index")
    has_episode_count: bool = setting(
        True, "the mean encoder is told how many episodes it averages"
    )
    all_has_all_time_steps: bool = setting(False, "observations gain the step and episode index")
    all_has_rew_done: bool = setting(
        False,
        "observations gain the last reward and an end flag",
        auto="off; on with a history if the reward drifts slowly",
    )
    all_has_last_action: bool = setting(
        False,
        "observations gain the seat's last action",
        auto="off; on with a history if the reward drifts slowly",
    )
    reward_change_gain: float = setting(
        0.0,
        "observations gain the reward's last change, magnified this much; 0 omits it",
        auto="0; 100 or more with a history if the reward drifts slowly",
        low=0,
    )
    ensemble: Literal["single", "simple", "implicit", "population"] = setting(
        "single",
        "one network; one of several for each episode; one gated by a random latent; or one with "
        "many conventions and goals, as generated partners have",
    )
    ensemble_size: int = setting(
        4, "networks, the latent's dimensions, or conventions", low=1, high=64
    )
    identification_weight: float = setting(
        1.0,
        "loss for naming the opponent",
        low=0,
    )
    identification_shapes: bool = setting(
        True,
        "that loss trains the encoder too, and not only its own head",
        auto="on; with recall only if you set that loss or its bonus",
    )
    opponent_action_weight: float = setting(0.0, "loss for predicting opponents' actions", low=0)
    opponent_obs_weight: float = setting(0.0, "loss for predicting their observations", low=0)
    dynamics_weight: float = setting(0.0, "loss for predicting reward and next observation", low=0)
    bonus_type: Literal["accuracy", "entropy"] = setting(
        "accuracy", "the identification bonus's score", alias="policy_cls_reward_type"
    )
    bonus_mode: Literal["full", "diff", "max_full", "max_diff"] = setting(
        "full", "how scores become the bonus", alias="policy_cls_reward_mode"
    )

    @property
    def across_episodes(self) -> bool:
        """Whether history and returns outlast an episode."""
        return self.encoder != "none" and self.use_meta_episode and self.history_size > 1

    @property
    def needs_opponent_obs(self) -> bool:
        return not self.self_obs_mode or self.opponent_obs_weight > 0

    @property
    def needs_opponent_action(self) -> bool:
        return not self.self_action_mode or self.opponent_action_weight > 0
