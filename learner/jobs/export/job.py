"""`sparring export`: checks what is asked, builds the graph, describes it and writes it."""

import json
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from actors.agent import GuessedCodec, open_seat
from actors.policy.policy import Policy
from envs.adapters.spaces import plain_codec
from protocols.checkpoint import MAGIC, read_checkpoint, write_atomically
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.registries import ENCODERS

if TYPE_CHECKING:
    from learner.jobs.export.graph import Port

EXTRA = ("onnx", "onnxruntime")
FORMAT_VERSION = 1
MOST_BYTES = 2**31 - 2**24  # of weights: a protobuf holds 2 GiB, and the graph needs room too
OURS = b"\x12\x08sparring"  # the producer's name, near the start of a file that we exported
HOW = (
    "An agent for one seat. Call it at each of the seat's turns, and once more with `ended` as "
    "its episode ends. `state` starts as zeros, and is then the last call's `next_state`. Every "
    "input and output has a batch axis first. The metadata `sparring` describes each, as JSON."
)


class Description(TypedDict):
    """The file's metadata."""

    format_version: int
    game: str
    seat: str
    weights_version: int
    weights_sha256: str
    encoder: str
    history_size: int  # episodes, after which the state is zeros again
    choices: list[int]  # how many options each discrete part of the action has
    inputs: dict[str, "Port"]
    outputs: dict[str, "Port"]


class ExportResult(Description):
    file: str


def export(
    run: str | Path,
    out: str | Path,
    seat: str | None = None,
    network: str | Callable[..., Any] | None = None,
) -> ExportResult:
    if missing := [name for name in EXTRA if not find_spec(name)]:
        raise InputError(
            f"An export needs {' and '.join(missing)}. Run pip install '.[export]' in a checkout."
        )
    from learner.jobs.export.player import GraphPlayer, trial_length

    _check_policies(run, read_checkpoint(run, to_play=False).weights)
    _check_file(file := Path(out).expanduser())
    weights, spec, name, codec = open_seat(run, seat, network=network)
    if isinstance(codec, GuessedCodec):  # It would need an observation to tell the spaces by.
        codec = plain_codec(spec)
    policy = Policy(weights.specs[name])
    graph = GraphPlayer(policy, weights.arrays[name]).build(codec)
    description = Description(
        format_version=FORMAT_VERSION,
        game=weights.game.name,
        seat=spec.name,
        weights_version=weights.version,
        weights_sha256=weights.sha256,
        encoder=policy.settings.encoder,
        history_size=trial_length(policy),
        choices=list(spec.action.choices),
        inputs=graph.inputs,
        outputs=graph.outputs,
    )
    model = graph.model()
    model.producer_version, model.doc_string = version("sparring"), HOW
    model.metadata_props.add(key="sparring", value=json.dumps(description))
    try:
        write_atomically(file, model.SerializeToString())
    except OSError as error:
        raise _unwritable(file, error) from None
    return {**description, "file": str(file)}


def _check_policies(run: str | Path, weights: Weights) -> None:
    """Before any code of the run's is loaded."""
    for name, spec in weights.specs.items():
        settings = spec.settings
        if settings.encoder not in ("none", *ENCODERS, *ENCODERS.values()):
            raise InputError(
                f"{run} cannot be exported: its encoder, {settings.encoder}, is your own Python, "
                f"which no ONNX file can hold. Train with one of {', '.join(ENCODERS)}, or play it "
                "with actors.load_agent."
            )
        if not (settings.self_obs_mode and settings.self_action_mode):
            raise InputError(
                f"{run} cannot be exported: its history holds what its opponents saw or did, which "
                "a seat is not told. Train with --self-obs-mode and --self-action-mode."
            )
        if sum(array.nbytes for array in weights.arrays[name].values()) > MOST_BYTES:
            raise InputError(
                f"{run} cannot be exported: one ONNX file holds less than 2 GiB of weights. "
                "Train a smaller network, or play it with actors.load_agent."
            )


def _check_file(file: Path) -> None:
    """Only an ONNX file is ever replaced."""
    start, remedy = b"", "Give --out another name, such as agent.onnx."
    try:
        if file.is_file():
            with file.open("rb") as opened:
                start = opened.read(32)
        elif file.exists():
            raise InputError(f"{file} is {'a folder' if file.is_dir() else 'no file'}. {remedy}")
    except OSError as error:
        raise _unwritable(file, error) from None
    if file.suffix.lower() == ".ckpt" or MAGIC.encode() in start:
        raise InputError(f"{file} is a checkpoint, or would be taken for one. {remedy}")
    if start and file.suffix.lower() != ".onnx" and OURS not in start:
        raise InputError(f"{file} is there already, and is no ONNX file. {remedy}")


def _unwritable(file: Path, error: OSError) -> InputError:
    return InputError(f"{file} cannot be written: {error.strerror}. Give --out another place.")
