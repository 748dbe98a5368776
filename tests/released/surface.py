"""The names that users' programs rely on, as sets of short texts. A later set may only grow."""

import dataclasses
import inspect
import json
import re
from pkgutil import resolve_name

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.released.using import command, last_scrapes, output, read_json, rows, settings_of

COMMANDS = "train test check watch report pool exploit record estimate clone experiment export"
FUNCTIONS = [
    *(f"sparring:{name}" for name in COMMANDS.split() if name != "watch"),
    *("sparring:load_agent", "sparring:Agent.act", "sparring:Agent.reset", "sparring:make_env"),
    "sparring.vtrace:from_importance_weights",
    "sparring.vtrace:from_logits",
    "sparring.vtrace:log_probs_from_logits_and_actions",
    "sparring.learner.main:sparring",
]
SMALL = (
    "--actors 0 --metrics-port 0 --shards 1 --games-per-shard 8 --minibatches 1 --hidden 4 "
    "--history-width 4 --test-pass 2 --steps 50"
)


def flags():
    """For each command its flags and their aliases, and each choice as FLAG=CHOICE."""
    found = {}
    for name in COMMANDS.split():
        found[name] = own = set()
        for entry in re.findall(r"^  (-\S.*?)(?:  |$)", output(f"{name} --help-all"), re.M):
            words = re.findall(r"(?<![\w-])--[\w-]+", entry)
            choices = re.search(r"\w[\w-]*(\|[\w-]+)+", entry)
            own |= (
                {*words, *(f"{words[0]}={x}" for x in choices[0].split("|"))}
                if choices
                else {*words}
            )
    return found


def python():
    """For each function its parameters, and for each record its fields."""
    found = {name: set(_parameters(resolve_name(name))) for name in FUNCTIONS}
    step, logits = np.zeros((1, 1)), np.zeros((1, 1, 2))
    returns = {
        "from_importance_weights": (step, step, step, step, step[0]),
        "from_logits": (logits, logits, step, step, step, step, step[0]),
    }
    for name, arguments in returns.items():
        fields = resolve_name(f"sparring.vtrace:{name}")(*arguments)._fields
        found[f"sparring.vtrace:{name}"].add(f"returns {' '.join(fields)}")  # Users unpack them.
    spec, error = "sparring:ObservationSpec", "sparring:InputError"
    found[spec] = {field.name for field in dataclasses.fields(resolve_name(spec))}
    found[spec] |= {name for name in dir(resolve_name(spec)) if not name.startswith("_")}
    found[error] = {base.__name__ for base in resolve_name(error).__mro__}
    return found


def outputs():
    """The keys of all JSON, and the metrics. It trains in the working directory."""
    kuhn = f"{SMALL} --game kuhn --history-size 2"
    losses = "--opponent-action-weight 1 --opponent-obs-weight 1 --dynamics-weight 1"
    pair = "--opponents kuhn:0,0 kuhn:1,1 --use-train-pool --warm-up-steps 0"
    offline = "--offline-data data --offline-evaluators 0 --offline-every 2"
    lines = [
        "test run --dump-latents",
        "record run --out data --episodes 40 --actors 0",
        "estimate run data",
        "clone data --out clone --steps 40 --hidden 4",
        f"exploit run --out adversary {SMALL}",
        f"pool --out pool {SMALL} --game kuhn --seeds 2 --stages 1 --cross-play-passes 1",
    ]
    with last_scrapes() as pages:
        output(f"train --out run {kuhn} {losses} {pair}")
        printed = {line.split()[0]: json.loads(output(f"{line} --json")) for line in lines}
        output(f"train --out league {kuhn} --opponents league --snapshot-every 1 {offline}")

    files = ["run/summary.json", "clone/summary.json", "adversary/exploit.json"]
    files += ["pool/pool.json", "league/league/table.json"]
    written = {name: read_json(name) for name in files}
    written["run/tests"] = read_json(printed["test"]["file"])
    for row in (*rows("run"), *rows("league"), *rows("clone")):
        written.setdefault(f"{row['kind']} rows", []).append(row)
    found = {name: set(_keys(value)) for name, value in (printed | written).items()}
    with np.load(printed["test"]["latents_file"]) as latents:
        found["latents"] = set(latents)
    found["settings.yaml"] = set(settings_of("run"))
    found["prometheus"] = {
        f"{family.type} {sample.name}{{{','.join(sorted(sample.labels))}}}"
        for page in pages
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    return found


def statuses():
    """For each exit status, some commands that end with it."""
    lines = [
        *(
            "",
            "--help",
            "fly",
            "train --no-such-flag",
            "train --steps many",
            "train --game no-game",
        ),
        *("train absent.yaml", "train --resume absent", "train --discount 2", "test absent"),
        *("check no-game", "watch absent", "report absent", "pool --seeds 1", "exploit absent"),
        *("record absent --out data", "estimate absent absent", "clone absent"),
        *(f"{name} tests.released.surface:broken_game" for name in ("train --game", "check")),
    ]
    found = {}
    for line in lines:
        found.setdefault(str(command(line)[0]), set()).add(line)
    return found


def broken_game():
    raise ZeroDivisionError


PARTS = {part.__name__: part for part in (flags, python, outputs, statuses)}


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    required = []
    for place, one in enumerate(parameters):
        if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
            yield one.kind.description
            continue
        if one.kind is not one.KEYWORD_ONLY:
            yield f"{one.name} at {place}"
        if one.kind is not one.POSITIONAL_ONLY:
            yield one.name if one.default is one.empty else f"{one.name}={one.default!r}"
        required += [one.name] * (one.default is one.empty)
    yield f"requires ({', '.join(required)})"


def _keys(value, path=""):
    if isinstance(value, dict):
        for key, part in value.items():
            yield f"{path}{key}"
            yield from _keys(part, f"{path}{key}.")
    elif isinstance(value, list):
        for part in value:
            yield from _keys(part, path)
