"""What a log's columns may be called."""

import re
from collections.abc import Collection, Iterable

# Each column that is read, with its other spellings. The first that is present counts.
SPELLINGS = {
    "format_version": "",
    "trial": "trial_id",
    "trial_episode": "",
    "trial_size": "",
    "eps_id": "episode_id episode episode_index episode_idx ep_id trajectory_id traj_id",
    "agent_id": "agent_index agent",
    "t": "",
    "obs": "observations observation states state",
    "new_obs": "next_obs next_observations next_observation obs_next next_states next_state",
    "action_mask": "action_masks infos_action_mask info_action_mask",
    "infos": "info",
    "actions": "action acts act",
    "acted": "",
    "action_logp": "action_log_probs action_log_prob infos_action_log_probs log_prob logp",
    "action_prob": "",
    "action_dist_inputs": "",
    "rewards": "reward rews rew",
    "early_reward": "",
    "terminateds": "terminated terminals terminations",
    "truncateds": "truncated timeouts truncations",
    "dones": "done",
}
VECTORS = ("obs", "new_obs", "actions", "action_mask", "action_dist_inputs")  # or obs_0, obs_1, ...

# Other columns are read for what their names suggest. Those of endings count if they hold flags.
_ENDS = r"terminals?|terminat(ed|ion)s?|truncat(ed|ion)s?|dones?|time_?outs?"
ENDING = re.compile(rf"(episode_|(infos?_)?time_limit_)?({_ENDS})|is_(done|terminated|truncated)")
LIKE_ENDING = re.compile(
    rf"(?!prev|not?_)(.*_)?({_ENDS}|terms?|truncs?|end(ed|s)?|finished|(game)?over|last|final"
    r"|timed_out|time_(up|limit)|completed?|stop(ped)?)(_(flag|step|reached|(of_)?(episode|game)))?"
)
LIKE_START = re.compile(r"(is_|episode_)?(first|starts?|reset)|new_episode")
_NUMBER = r"(_?(id|idx|index|name|number|num|no))"
SEAT = re.compile(rf"(current_)?(agent|player|seat){_NUMBER}?")
LIKE_SEAT = re.compile(rf"((current|acting|active)_)?(agent|player|seat|role|side|who){_NUMBER}?")
LIKE_GAME = re.compile(rf"(vec_|sub_)?(env|worker){_NUMBER}?|(environment|game|match|run){_NUMBER}")

Names = dict[str, str | list[str]]  # by our name: the file's, or its numbered columns in order


def our_names(names: Iterable[str], unwanted: Collection[str] = ()) -> Names:
    """Columns that only look like ours keep their own names, as `plain` writes them."""
    present = {plain(name): name for name in names}
    found: Names = {}
    for ours, others in SPELLINGS.items():
        spellings = [ours, *others.split()]
        if spelling := next((s for s in spellings if s in present), None):
            found[ours] = present.pop(spelling)
        elif ours in VECTORS and (parts := _numbered(spellings, present)):
            found[ours] = parts
    likenesses = [LIKE_ENDING, LIKE_START, LIKE_SEAT, LIKE_GAME]
    if "format_version" not in found:
        found |= {k: v for k, v in present.items() if any(p.fullmatch(k) for p in likenesses)}
    return {ours: theirs for ours, theirs in found.items() if ours not in unwanted}


def their_names(names: Names) -> list[str]:
    return [part for name in names.values() for part in ([name] if isinstance(name, str) else name)]


def plain(name: str) -> str:
    """`Episode ID`, `episodeId` and `episode.id` are all episode_id."""
    return "_".join(re.findall(r"\w+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))).lower()


def _numbered(spellings: list[str], present: dict[str, str]) -> list[str]:
    """They count from 0 or 1, and none may be missing."""
    pattern = re.compile(rf"(?:{'|'.join(spellings)})_?([0-9]+)")
    parts = sorted(
        (int(m[1]), name) for key, name in present.items() if (m := pattern.fullmatch(key))
    )
    numbers = [number for number, _ in parts]
    whole = any(numbers == list(range(first, first + len(parts))) for first in (0, 1))
    return [name for _, name in parts] if whole else []
