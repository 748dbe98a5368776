"""Simulators that allow one copy in a process (`--one-copy`).

Each copy gets a process of its own, so no two ever meet, whichever shards, tests and checks a
worker is given.
"""

import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import cloudpickle

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.api_detection import EnvInfo, inspect_env
from sparring.envs.adapters.concat_batch import ConcatBatch, reset_part
from sparring.envs.adapters.registries import GameRegistration, capture_registration, find_source
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import env_seed, seed_global_generators
from sparring.protocols import user_code
from sparring.protocols.arrays import Array, Bools, Ints, Seeds
from sparring.protocols.errors import InputError, RunError, UserCodeError, user_code_error

CLOSE_TIMEOUT_S = 10.0
CHILD_PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import sparring; del sys.path[0]; "
    "from sparring.envs.adapters.subprocess_game import serve; serve(int(sys.argv.pop()))"
)


class SubprocessGame(AdaptedGame):
    def __init__(
        self,
        name: str,
        args: Mapping[str, Any],
        horizon: int | None,
        adapter_options: AdapterOptions,
        env_info: EnvInfo | None = None,
    ) -> None:
        source = find_source(name, args)
        path, colon, factory = name.rpartition(":")
        if path.endswith(".py"):  # On another node, the file is a copy.
            name = f"{user_code.locate(Path(path))}{colon}{factory}"
        self._name_and_args = name, dict(args)
        if env_info is None:
            with closing(GameProcess(source.name, capture_registration(name))) as process:
                process.submit(_inspect_game, *self._name_and_args)
                env_info = cast(EnvInfo, process.result())
        super().__init__(source, env_info, horizon, adapter_options)

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        known = self.env_info, self.horizon, self.adapter_options
        with ExitStack() as stack:
            processes = []
            for _ in range(width):
                processes.append(
                    process := GameProcess(
                        self.spec.name, capture_registration(self._name_and_args[0])
                    )
                )
                stack.callback(process.close)
                process.submit(_open_batch, *self._name_and_args, known, step_cap, render)
            for process in processes:
                process.result()
            stack.pop_all()
        batch = ConcatBatch(self.spec, list(self.codecs.values()), processes, 1, width)
        batch.reset_part = _seed_and_reset
        return batch


class GameProcess:
    """A `SubBatch` in a child process. The child exits when its pipe closes, as when we die."""

    def __init__(self, name: str, registration: GameRegistration) -> None:
        self.name, self._pending = name, False
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    CHILD_PROGRAM,
                    str(theirs.fileno()),
                    str(user_code.PACKAGE.parent),
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Standard output belongs to the command.
                start_new_session=True,  # Ctrl-C lets the update finish, which needs the game.
            )
        self._stop = weakref.finalize(self, _stop_process, self._pipe, self._process)
        self.submit(_set_up_child, list(sys.path), cloudpickle.dumps(registration))

    def submit(self, function: Callable[..., Any], *args: object) -> None:
        if self._pending:  # Another part failed before this one's result was read.
            self.result()
        self._pending = True
        with suppress(OSError):  # `result` reports a child that has died.
            self._pipe.send_bytes(cloudpickle.dumps((function, args)))

    def result(self) -> Any:
        self._pending = False
        try:
            result = self._pipe.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise UserCodeError(f"{self.name}'s process ended with status {status}.") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._stop()


def _stop_process(pipe: Connection, process: "subprocess.Popen[bytes]") -> None:
    pipe.close()
    try:
        process.wait(CLOSE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def serve(descriptor: int) -> None:
    """The child's loop: answer each request with `function(batch, *args)`.

    If the result is a batch, it stays here as the `batch` of later requests.
    """
    pipe, batch = Connection(descriptor), None
    with suppress(EOFError, OSError):
        while True:
            function, args = pipe.recv()
            try:
                result = function(batch, *args)
                if isinstance(result, Batch):
                    batch, result = result, None
                answer = cloudpickle.dumps(result)
            except (InputError, RunError) as error:
                answer = cloudpickle.dumps(error)
            except Exception as error:
                answer = cloudpickle.dumps(user_code_error("The game's process", error))
            pipe.send_bytes(answer)
    if batch is not None:
        batch.close()


def _set_up_child(_: None, folders: list[str], registration: bytes) -> None:
    for folder in folders:
        user_code.add_import_folder(Path(folder).absolute())
    cloudpickle.loads(registration).install()


def _inspect_game(_: None, name: str, args: Mapping[str, Any]) -> EnvInfo:
    if isinstance(made := find_source(name, args).make(), Game):
        raise InputError(f"{name} is batched, so its copies share a process. Leave out --one-copy.")
    return inspect_env(name, made)


def _open_batch(
    _: None,
    name: str,
    args: Mapping[str, Any],
    known: tuple[EnvInfo, int | None, AdapterOptions],
    step_cap: int | None,
    render: bool,
) -> Batch:
    return AdaptedGame(find_source(name, args), *known).batch(1, step_cap=step_cap, render=render)


def _seed_and_reset(
    batch: Batch, turn: Bools, learning: Bools, games: Ints, seeds: Seeds
) -> tuple[Array, ...]:
    """Seed the child's global generators, which the worker's own seeding does not reach."""
    seed_global_generators(env_seed(int(seeds[0])))
    return reset_part(batch, turn, learning, games, seeds)
