"""The only module that knows the past: it brings what older releases stored up to date.

Each kind of file has a list of steps, and step i turns the plain data of version i + 1 into that of
the next version. Readers apply them in memory, and the file stays as it is. To change a format, add
a step here, which also gives the format its new number.

League tables, experiments' results, metrics rows, summaries, test results and exports
are still at version 1. The runs, snapshots and members that they list are checkpoints.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparring.protocols.errors import InputError

Data = dict[str, Any]


class NewerFormat(InputError):
    """A newer release wrote the file. It must be left as it is."""


@dataclass(frozen=True)
class Format:
    """One kind of stored file, with the steps from each of its versions to the next."""

    steps: Sequence[Callable[[Data], Data]] = ()

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.steps) + 1

    def check(self, version: object, file: object) -> int:
        """Return `version` as a number, unless this release cannot read it."""
        if not (str(version).isdecimal() and (number := int(str(version)))):
            raise InputError(
                f"{file} is damaged: its format_version is {version!r}. Restore a copy of it."
            )
        if number > self.version:
            raise NewerFormat(
                f"{file} has format version {number}, newer than we know. Upgrade Sparring."
            )
        return number

    def migrate(self, data: Data, version: object, file: object) -> Data:
        """Return `data`, which `file` stored under `version`, as this release would store it."""
        for step in self.steps[self.check(version, file) - 1 :]:
            data = step(data)
        return data


# Version 1 to 2. Every setting is now stated, and Sparring's own code lies in the package
# `sparring`, so that `envs.game` and the like can only be the user's.

# Files of the first release lack these settings. The values are what that release did.
_ADDED_POLICY_SETTINGS: Data = {
    "recall_window": 64,
    "convolutions": "overlapping",
    "fused": False,
    "greedy_values": False,
    "central_critic": False,
    "identification_shapes": True,
}
_ADDED_SETTINGS: Data = _ADDED_POLICY_SETTINGS | {
    "action_mask": "action_mask",
    "aec_rewards": "rewards",
    "averaged_share": 0.0,
    "barrier_weight": 0.0,
    "epsilon": 0.02,
    "epsilon_ladder": 0.0,
    "final_barrier_weight": 0.0,
    "epsilon_share": 0.2,
    "habit_unit": "return",
    "levels": {},
    "loss_terms": [],
    "magnet_every": 10,
    "magnet_weight": 0.0,
    "max_items": None,
    "n_steps": 3,
    "one_copy": False,
    "picture_side": 0,
    "population": [],
    "population_weight": 0.2,
    "prediction_weight": 0.0,
    "prioritisation": 0.0,
    "replay_ratio": 4.0,
    "replay_size": 200_000,
    "reward_terms": [],
    "safety": 0.0,
    "seat_flags": [],
    "statistics": {},
    "surprise_weight": 0.0,
    "switched_trials": 0.0,
    "target_every": 1,
    "twin": False,
    "validate_every": None,
    "validation_opponents": [],
    "validation_pass": 0,
    "wandb": False,
}

_REMOVED_SETTINGS = {"cross_play_weight", "handover_steps"}

_SUITE_GAMES = (
    "advisers auction barter catch dilemma doors gifts hideout market naming penalties routine "
    "tells ultimatum vault"
)
_OVERCOOKED_NAMES = (
    "Overcooked asymmetric_advantages coordination_ring counter_circuit cramped_room "
    "forced_coordination"
)
_LOSS_TERM_FILES = {
    "Dynamics": "dynamics",
    "Identification": "opponents",
    "OpponentAction": "opponents",
    "OpponentObs": "opponents",
    "Prediction": "prediction",
}
_REWARD_TERM_FILES = {
    "Habit": "habit",
    "Novelty": "novelty",
    "PopulationEntropy": "population",
    "Surprise": "surprise",
}
MOVED_CODE = {
    "envs.as_pettingzoo:pettingzoo_env": "sparring:make_env",
    "envs.as_pettingzoo:parallel_env": "sparring:make_env(api='parallel')",
    "envs.kuhn.game:Kuhn": "sparring.envs.games.kuhn.game:Kuhn",
    "envs.kitchen.game:Kitchen": "sparring.envs.games.kitchen.game:Kitchen",
    "envs.predator_prey.game:PredatorPrey": "sparring.envs.games.predator_prey.game:PredatorPrey",
    "envs.roshambo.game:Roshambo": "sparring.envs.games.roshambo.game:Roshambo",
    **{
        f"envs.overcooked.game:{name}": f"sparring.envs.games.overcooked.game:{name}"
        for name in _OVERCOOKED_NAMES.split()
    },
    **{
        f"envs.suite.{name}:{name.title()}": f"sparring.envs.suite.{name}:{name.title()}"
        for name in _SUITE_GAMES.split()
    },
    "actors.policy.torso:Cnn": "sparring.actors.policy.convolutions:Cnn",
    "actors.policy.encoders.gru:GruEncoder": "gru",
    "actors.policy.encoders.mean:MeanEncoder": "mean",
    "actors.policy.encoders.multiscale:MultiscaleEncoder": "multiscale",
    "actors.policy.encoders.recall.encoder:RecallEncoder": "recall",
    **{
        f"learner.algorithms.{folder}.{file}:{name}": f"sparring.learner.algorithms.{module}:{name}"
        for folder, module, files in [
            ("losses", "loss_terms", _LOSS_TERM_FILES),
            ("rewards", "reward_terms", _REWARD_TERM_FILES),
        ]
        for name, file in files.items()
    },
}
_SETTINGS_THAT_NAME_CODE = {"game", "network", "encoder", "loss_terms", "reward_terms"}


def _settings_1_to_2(settings: Data) -> Data:
    stated = {str(name).replace("-", "_") for name in settings}
    added = {name: value for name, value in _ADDED_SETTINGS.items() if name not in stated}
    kept = {name: value for name, value in settings.items() if name not in _REMOVED_SETTINGS}
    return added | _with_new_import_paths(kept)


def _checkpoint_1_to_2(checkpoint: Data) -> Data:
    if checkpoint["settings"].get("cross_play_weight") and checkpoint.get("training"):
        # That method is gone. With no work in flight the run plays, and refuses to be resumed.
        checkpoint["training"] |= {"assignments": [], "acting_weights": []}
    for weights in _all_weights(checkpoint):
        weights["game"]["name"] = _new_import_path(weights["game"]["name"])
        for spec in weights["specs"].values():
            spec["settings"] = _ADDED_POLICY_SETTINGS | _with_new_import_paths(spec["settings"])
    return checkpoint | {"settings": _settings_1_to_2(checkpoint["settings"])}


def _all_weights(checkpoint: Data) -> Iterator[Data]:
    """Yield the newest weights, and the earlier ones that work in flight still needs."""
    yield checkpoint["weights"]
    training = checkpoint.get("training") or {}
    validation = training.get("validation", {})
    yield from training.get("acting_weights", [])
    pending = [
        *training.get("tests", []),
        *training.get("offline", {}).get("pending", []),
        *validation.get("pending", []),
    ]
    yield from (test["weights"] for test in pending)
    if best := validation.get("best"):
        _score, weights = best
        yield weights


def _with_new_import_paths(settings: Data) -> Data:
    def updated(value: Any) -> Any:
        if isinstance(value, list):
            return [updated(item) for item in value]
        return _new_import_path(value) if isinstance(value, str) else value

    names = settings.keys() & _SETTINGS_THAT_NAME_CODE
    return settings | {name: updated(settings[name]) for name in names}


def _new_import_path(text: str) -> str:
    """Return today's name for `module:name(arguments)` if that was Sparring's own code."""
    path, _, arguments = text.removesuffix(")").partition("(")
    if path not in MOVED_CODE or _is_users_module(path.partition(":")[0]):
        return text
    new_path, _, new_arguments = MOVED_CODE[path].removesuffix(")").partition("(")
    arguments = ",".join(filter(None, [new_arguments, arguments]))
    return f"{new_path}({arguments})" if arguments else new_path


def _is_users_module(module: str) -> bool:
    """Version 1 preferred a file in the working directory, such as envs/overcooked/game.py."""
    file = Path(*module.split(".")).with_suffix(".py")
    in_our_checkout = Path("protocols/checkpoint.py").is_file()
    return file.is_file() and not in_our_checkout


SETTINGS = Format([_settings_1_to_2])  # a run's settings.yaml
CHECKPOINT = Format([_checkpoint_1_to_2])  # also of a league's snapshots and a pool's members
DATASET = Format([_with_new_import_paths])  # The steps take the settings that a recording names.
PLAY = Format()  # play.json and the trials' records, of `sparring play`
# Version 2 may also list generated partners. Other pools are still written as version 1.
POOL = Format([dict])  # pool.json
RESULTS = Format()  # the other JSON files, and the rows of metrics.jsonl
