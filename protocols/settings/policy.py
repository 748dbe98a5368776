"""Settings: the policy. Checkpoints hold these, so a new one's default is the old behaviour."""

from typing import Literal

from protocols.registries import ENCODERS
from protocols.settings.fields import section, setting


@section("clone")
class PolicySettings:
    """The policy and its history."""

    history_size: int = setting(
        1, "episodes in a trial", "test record adversary", low=1, high=100_000
    )
    encoder: str = setting(
        "none",
        "what sums up the history (recall once --history-size is above 1)",
        choices=[*ENCODERS, "none"],
        pluggable=True,
    )
    history_width: int = setting(64, "width of the encoder's layers", low=1, high=8192)
    recall_window: int = setting(
        64, "the latest steps that recall searches", low=1, high=4096, released=64
    )
    hidden: tuple[int, ...] = setting((64, 64), "layers of actor and critic", low=1, high=8192)
    network: str | None = setting(
        None,
        "module:factory of your own torch network for observations",
        "adversary",
        pluggable=True,
    )
    fused: bool = setting(
        False, "small networks run compiled, which rounds differently (on)", released=False
    )
    greedy_values: bool = setting(
        False,
        "the actor ranks actions by value, and takes the best (set by --algo)",
        released=False,
    )
    central_critic: bool = setting(
        False,
        "the critic reads the game's state, or else all seats' observations (on for teams)",
        released=False,
    )
    gradient_span: int = setting(32, "entries through which the GRU's gradients reach back", low=1)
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
    all_has_rew_done: bool = setting(False, "observations gain the last reward and an end flag")
    all_has_last_action: bool = setting(False, "observations gain the seat's last action")
    reward_change_gain: float = setting(
        0.0, "observations gain the reward's last change, magnified this much; 0 omits it", low=0
    )
    ensemble: Literal["single", "simple", "implicit"] = setting(
        "single", "one network; one of several for each episode; or one gated by a random latent"
    )
    ensemble_size: int = setting(4, "networks, or the latent's dimensions", low=1, high=64)
    identification_weight: float = setting(1.0, "loss for naming the opponent", low=0)
    identification_shapes: bool = setting(
        True,
        "that loss shapes the latent, or else only reads it (fitted to the game)",
        released=True,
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
