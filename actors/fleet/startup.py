"""Chooses a Ray instance, and joins it without changing the process for its other users."""

import atexit
import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import ray
from ray.exceptions import AuthenticationError

from sparring.actors.fleet import internals
from sparring.actors.fleet.cluster import process_restored
from sparring.actors.fleet.interface import POLL_S, T, User
from sparring.actors.fleet.private_instance import private_instance
from sparring.actors.fleet.project import describe_project
from sparring.actors.fleet.ray_cluster import RayCluster
from sparring.protocols.errors import InputError

PROBE_S = 3.0
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
HTTP2_SETTINGS = b"\4"
NO_CLIENT = (
    "Sparring cannot use Ray Client (ray://), since the learner reads its node's object store. "
    "Run the command on the cluster's head, as `ray exec` does, without the address."
)


def open_ray_cluster(
    address: str | None, files: Sequence[Path], user: User, cleanup: ExitStack
) -> RayCluster:
    """Use this process's Ray, or join a cluster, or else start a private instance."""
    output = None
    cleanup.enter_context(internals.printing_on_stderr())
    if ray.is_initialized():
        _check_same_cluster(address)
    elif cluster := _await(
        _run_in_thread(partial(find_cluster, address)), user, "Looking for Ray."
    ):
        cleanup.enter_context(_joined(cluster, user))
    else:
        token = secrets.token_hex(32)  # Keeps out the other users of this machine.
        private, output = cleanup.enter_context(private_instance(user, token))
        cleanup.enter_context(_joined(private, user, token=token))
    project = describe_project(files, travels=output is None, announce=user.announce)
    return RayCluster(user, cleanup, project, output)


def _check_same_cluster(address: str | None) -> None:
    if internals.is_client():
        raise InputError(NO_CLIENT)
    joined = ray.get_runtime_context().gcs_address
    if address not in (None, "auto", joined):
        raise InputError(
            f"This process has joined Ray at {joined}, so it cannot join {address}. "
            "Leave the address out, or call ray.shutdown() first."
        )


def find_cluster(address: str | None) -> str | None:
    """Return the address to join, or None if we are to start Ray ourselves."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    if not address or address == "auto":
        # Ray's own search would find other runs' private instances too.
        started = internals.started_clusters()
        if internals.local_node_ids() and (found := next(filter(_is_listening, started), None)):
            return found
        if address == "auto":
            raise InputError("No Ray cluster runs on this machine. Leave the address out.")
        return None
    if address.startswith("ray://"):
        raise InputError(NO_CLIENT)
    if _split(address) is None:
        raise InputError(f"{address!r} is no Ray address. Write HOST:PORT, as in 10.0.0.5:6379.")
    if not _is_listening(address):
        raise InputError(f"No Ray cluster answers at {address}. Check --address and RAY_ADDRESS.")
    if not internals.local_node_ids():
        raise InputError(
            f"This machine is no node of the cluster at {address}. Run the command on its head, "
            f"or join with: ray start --address {address}"
        )
    return address


def _split(address: str) -> tuple[str, int] | None:
    host, _, port = address.rpartition(":")
    if host and "/" not in host and port.isdecimal() and int(port) < 1 << 16:
        return host.strip("[]"), int(port)
    return None


def _is_listening(address: str) -> bool:
    """Return whether a gRPC server listens there. Ray itself would try for minutes."""
    if (host_and_port := _split(address)) is None:
        return False
    try:
        with socket.create_connection(host_and_port, timeout=PROBE_S) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return True
            connection.sendall(HTTP2_GREETING)
            return connection.recv(9)[3:4] == HTTP2_SETTINGS
    except (OSError, UnicodeError):
        return False


@contextmanager
def _joined(address: str, user: User, *, token: str | None = None) -> Iterator[None]:
    """Join Ray for the block. `token` is a private instance's: Ray finds other clusters' itself."""
    # On a thread, `ray.init` also leaves the SIGTERM handler alone.
    joining = _run_in_thread(partial(_init, address, token))
    try:
        try:
            _await(joining, user, f"Waiting to join the Ray cluster at {address}.")
        except (AuthenticationError, ConnectionError, RuntimeError) as error:
            reason = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"Cannot join the Ray cluster at {address}: {reason}") from None
        yield
    finally:
        if wait([joining], timeout=PROBE_S).done:
            ray.shutdown()
            internals.forget_token()
        else:
            atexit.unregister(ray.shutdown)  # It would wait for the abandoned thread's lock.


def _run_in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a daemon thread. Unlike an executor's, it can be abandoned at exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _await(future: Future[T], user: User, notice: str) -> T:
    user.wait_until(lambda: wait([future], timeout=POLL_S).done, notice)
    return future.result()


def _init(address: str, token: str | None) -> None:
    with process_restored(), internals.joining(private=token is not None):
        if token is not None:
            os.environ["RAY_AUTH_TOKEN"] = token
            os.environ.pop("RAY_RUNTIME_ENV_HOOK", None)  # There is no agent to build its result.
            internals.forget_token()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=token is None)
