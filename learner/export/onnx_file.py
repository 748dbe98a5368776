"""`sparring export`: checks the request, traces the agent, and writes it with its metadata."""

import json
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from sparring.actors.agent import GuessedCodec, open_seat
from sparring.actors.policy.policy import Policy
from sparring.envs.spaces.codec import codec_from_spec
from sparring.protocols.checkpoint import MAGIC, read_checkpoint, write_atomically
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights

if TYPE_CHECKING:
    from sparring.learner.export.ports import Port

REQUIRED_PACKAGES = ("onnx", "onnxruntime")
FORMAT_VERSION = 1
MAX_WEIGHT_BYTES = 2**31 - 2**24  # A protobuf holds 2 GiB, and the graph needs room too.
PRODUCER = "sparring"
PRODUCER_FIELD = b"\x12\x08sparring"  # These bytes are near the start of every exported file.
USAGE = (
    "An agent for one seat. Call it at each of the seat's turns, and once more with `ended` as "
    "its episode ends. `state` starts as zeros, and is then the last call's `next_state`. Every "
    "input and output has a batch axis first. The metadata `sparring` describes each, as JSON."
)


class Metadata(TypedDict):
    """What the file says about itself, as JSON under the key `sparring`."""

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


class ExportResult(Metadata):
    """The metadata, and the path of the file."""

    file: str


def export(
    run: str | Path,
    out: str | Path,
    seat: str | None = None,
    network: str | Callable[..., Any] | None = None,
    encoder: str | type | None = None,
) -> ExportResult:
    """Write a seat's agent to the ONNX file `out`.

    A `network` or an `encoder` that the run was given as a Python object must be given again.
    """
    if missing := [name for name in REQUIRED_PACKAGES if not find_spec(name)]:
        raise InputError(
            f"An export needs {' and '.join(missing)}. Run pip install '.[export]' in a checkout."
        )
    # These need torch and the packages above.
    from sparring.learner.export.step import AgentStep
    from sparring.learner.export.tracing import to_onnx

    _check_policies(run, read_checkpoint(run, to_play=False).weights)
    _check_file(file := Path(out).expanduser())
    weights, spec, name, codec = open_seat(run, seat, network=network, encoder=encoder)
    if isinstance(codec, GuessedCodec):  # It guesses from an observation, and we have none.
        codec = codec_from_spec(spec)
    policy = Policy(weights.specs[name])
    step = AgentStep(policy, weights.arrays[name], codec)
    model, ports = to_onnx(step)
    metadata = Metadata(
        format_version=FORMAT_VERSION,
        game=weights.game.name,
        seat=spec.name,
        weights_version=weights.version,
        weights_sha256=weights.sha256,
        encoder=policy.settings.encoder,
        history_size=step.trial_length,
        choices=list(spec.action.choices),
        inputs=ports.inputs,
        outputs=ports.outputs,
    )
    model.producer_name, model.producer_version = PRODUCER, version("sparring")
    model.doc_string = USAGE
    model.metadata_props.add(key="sparring", value=json.dumps(metadata))
    try:
        write_atomically(file, model.SerializeToString())
    except OSError as error:
        raise _unwritable(file, error) from None
    return {**metadata, "file": str(file)}


def _check_policies(run: str | Path, weights: Weights) -> None:
    """Refuse policies that no ONNX file can hold, without loading any code that the run names."""
    for name, spec in weights.agent_specs.items():
        settings = spec.settings
        if not (settings.self_obs_mode and settings.self_action_mode):
            raise InputError(
                f"{run} cannot be exported: its history holds what its opponents saw or did, which "
                "a seat is not told. Train with --self-obs-mode and --self-action-mode."
            )
        if sum(array.nbytes for array in weights.arrays[name].values()) > MAX_WEIGHT_BYTES:
            raise InputError(
                f"{run} cannot be exported: one ONNX file holds less than 2 GiB of weights. "
                "Train a smaller network, or play it with sparring.load_agent."
            )


def _check_file(file: Path) -> None:
    """Refuse to replace anything but an ONNX file."""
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
    if start and file.suffix.lower() != ".onnx" and PRODUCER_FIELD not in start:
        raise InputError(f"{file} is there already, and is no ONNX file. {remedy}")


def _unwritable(file: Path, error: OSError) -> InputError:
    return InputError(f"{file} cannot be written: {error.strerror}. Give --out another place.")
