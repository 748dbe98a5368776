"""Simulators that allow one copy in a process. Each copy gets a process of its own.

So no two ever meet, whichever shards, tests and checks a worker is given.
"""

import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from envs.adapters.game import AdaptedGame
from envs.adapters.joined import JoinedBatch, reset_part
from envs.adapters.outline import Outline, outline
from envs.adapters.reading import Reading
from envs.adapters.registries import Carried, carried, find_source
from envs.adapters.seeding import env_seed, seed_globals
from envs.game import Batch, Game
from protocols import imports
from protocols.arrays import Array, Bools, Ints, Seeds
from protocols.errors import InputError, RunError, UserCodeError, user_code_error

CLOSING_S = 10.0
START = (
    "import sys; sys.path.insert(0, sys.argv.pop()); from envs.adapters.hosting import serve; "
    "del sys.path[0]; serve(int(sys.argv.pop()))"
)


class HostedGame(AdaptedGame):
    def __init__(
        self, name: str, args: Mapping[str, Any], horizon: int | None, reading: Reading
    ) -> None:
        source = find_source(name, args)
        path, colon, factory = name.rpartition(":")
        if path.endswith(".py"):  # On another node, the file is a copy.
            name = f"{imports.locate(Path(path))}{colon}{factory}"
        self._asked = name, dict(args)
        with closing(Host(source.name, carried(name))) as host:
            host.tell(_outline, *self._asked)
            super().__init__(source, host.hear(), horizon, reading)

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        known = self.outline, self.horizon, self.reading
        with ExitStack() as stack:
            hosts = []
            for _ in range(width):
                hosts.append(host := Host(self.spec.name, carried(self._asked[0])))
                stack.callback(host.close)
                host.tell(_open, *self._asked, known, step_cap, render)
            for host in hosts:
                host.hear()
            stack.pop_all()
        batch = JoinedBatch(self.spec, list(self.codecs.values()), hosts, 1, width)
        batch.reset_part = _reset_seeded
        return batch


class Host:
    """A process that holds one game. It ends when its pipe closes, and so when ours does."""

    def __init__(self, name: str, registration: Carried) -> None:
        self.name, self._unheard = name, False
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", START, str(theirs.fileno()), str(imports.OUR_ROOT)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Standard output belongs to the command.
                start_new_session=True,  # Ctrl-C lets the update finish, which needs the game.
            )
        self._end = weakref.finalize(self, _end, self._pipe, self._process)
        self.tell(_enter, list(sys.path), cloudpickle.dumps(registration))

    def tell(self, function: Callable[..., Any], *args: object) -> None:
        if self._unheard:  # Another part failed before this one was heard.
            self.hear()
        self._unheard = True
        with suppress(OSError):  # `hear` says so.
            self._pipe.send_bytes(cloudpickle.dumps((function, args)))

    def hear(self) -> Any:
        self._unheard = False
        try:
            result = self._pipe.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            raise UserCodeError(f"{self.name}'s process ended with status {status}.") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._end()


def _end(pipe: Connection, process: "subprocess.Popen[bytes]") -> None:
    pipe.close()
    try:
        process.wait(CLOSING_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def serve(descriptor: int) -> None:
    """Answer with `function(batch, *args)`. A batch that is the result stays here."""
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


def _enter(_: None, folders: list[str], registration: bytes) -> None:
    for folder in folders:
        imports.add_project(Path(folder).absolute())
    cloudpickle.loads(registration).arrive()


def _outline(_: None, name: str, args: Mapping[str, Any]) -> Outline:
    if isinstance(made := find_source(name, args).make(), Game):
        raise InputError(f"{name} is batched, so its copies share a process. Leave out --one-copy.")
    return outline(name, made)


def _open(
    _: None,
    name: str,
    args: Mapping[str, Any],
    known: tuple[Outline, int | None, Reading],
    step_cap: int | None,
    render: bool,
) -> Batch:
    return AdaptedGame(find_source(name, args), *known).batch(1, step_cap=step_cap, render=render)


def _reset_seeded(
    batch: Batch, turn: Bools, learning: Bools, games: Ints, seeds: Seeds
) -> tuple[Array, ...]:
    """The worker seeds the global generators of its own process only."""
    seed_globals(env_seed(int(seeds[0])))
    return reset_part(batch, turn, learning, games, seeds)
