"""Matches a log's column names with the ones that Sparring reads."""

import re
from collections.abc import Collection, Iterable

# RLlib's name of each column that is read, with its aliases. The first that a file has counts.
ALIASES = {
    "format_version": "",
    "run_id": "",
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
# These may also be spread over numbered columns: obs_0, obs_1, ...
VECTOR_COLUMNS = ("obs", "new_obs", "actions", "action_mask", "action_dist_inputs")

# Other columns are recognised by patterns. ENDING and SEAT are used if their values fit. The MAYBE
# ones are only read to warn or refuse, so that a column which matters is never silently ignored.
# ENV_INDEX says which copy of a vector env a row comes from.
_ENDS = r"terminals?|terminat(ed|ion)s?|truncat(ed|ion)s?|dones?|time_?outs?"
ENDING = re.compile(rf"(episode_|(infos?_)?time_limit_)?({_ENDS})|is_(done|terminated|truncated)")
MAYBE_ENDING = re.compile(
    rf"(?!prev|not?_)(.*_)?({_ENDS}|terms?|truncs?|end(ed|s)?|finished|(game)?over|last|final"
    r"|timed_out|time_(up|limit)|completed?|stop(ped)?)(_(flag|step|reached|(of_)?(episode|game)))?"
)
MAYBE_START = re.compile(r"(is_|episode_)?(first|starts?|reset)|new_episode")
_NUMBER = r"(_?(id|idx|index|name|number|num|no))"
SEAT = re.compile(rf"(current_)?(agent|player|seat){_NUMBER}?")
MAYBE_SEAT = re.compile(rf"((current|acting|active)_)?(agent|player|seat|role|side|who){_NUMBER}?")
ENV_INDEX = re.compile(rf"(vec_|sub_)?(env|worker){_NUMBER}?|(environment|game|match|run){_NUMBER}")

# From the name that we use to the file's own, or to its numbered columns in order.
ColumnMap = dict[str, str | list[str]]


def match_columns(names: Iterable[str], unwanted: Collection[str] = ()) -> ColumnMap:
    """Return the columns to read from a file that has these `names`, except the `unwanted`.

    A column that only matches a pattern keeps its own name, normalised.
    """
    present = {normalise_name(name): name for name in names}
    found: ColumnMap = {}
    for ours, others in ALIASES.items():
        aliases = [ours, *others.split()]
        if alias := next((s for s in aliases if s in present), None):
            found[ours] = present.pop(alias)
        elif ours in VECTOR_COLUMNS and (parts := _numbered_columns(aliases, present)):
            found[ours] = parts
    patterns = [MAYBE_ENDING, MAYBE_START, MAYBE_SEAT, ENV_INDEX]
    if "format_version" not in found:  # Sparring's own recordings leave nothing to guess.
        found |= {k: v for k, v in present.items() if any(p.fullmatch(k) for p in patterns)}
    return {ours: theirs for ours, theirs in found.items() if ours not in unwanted}


def file_columns(names: ColumnMap) -> list[str]:
    """Return the file's own names of all matched columns."""
    return [part for name in names.values() for part in ([name] if isinstance(name, str) else name)]


def normalise_name(name: str) -> str:
    """Return the name in snake case: `Episode ID`, `episodeId` and `episode.id` are episode_id."""
    return "_".join(re.findall(r"\w+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))).lower()


def _numbered_columns(aliases: list[str], present: dict[str, str]) -> list[str]:
    """Return a vector's columns in order, or none unless they count from 0 or 1 without a gap."""
    pattern = re.compile(rf"(?:{'|'.join(aliases)})_?([0-9]+)")
    parts = sorted(
        (int(m[1]), name) for key, name in present.items() if (m := pattern.fullmatch(key))
    )
    numbers = [number for number, _ in parts]
    is_complete = any(numbers == list(range(first, first + len(parts))) for first in (0, 1))
    return [name for _, name in parts] if is_complete else []
