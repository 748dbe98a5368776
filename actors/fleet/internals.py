"""Every use of Ray's private names, and so the reason why pyproject.toml pins its version.

As a script, it starts the least of Ray that runs actors, a GCS and a raylet, on loopback. No public
option leaves out the rest: two monitors, two agents, and an API server that probes cloud metadata.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import psutil
from ray._private import ray_constants, services, utils, worker
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.resource_isolation_config import ResourceIsolationConfig
from ray._raylet import AuthenticationTokenLoader, persist_port  # type: ignore[attr-defined]
from ray.util import client

# Fleets announce their own losses, and may hold more actors than there are cores.
NEEDLESS_MESSAGES = re.compile("A worker died|worker processes have been started")
LARGEST_STORE_BYTES = 4 << 30  # Address space: only the pages that objects have used are memory.
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")
NO_PORT = -1
UNUSED_PORT = 65535  # Ray wants a number, but calls it only for an actor with a runtime_env.

SYSTEM_CONFIG = {
    "automatic_object_spilling_enabled": False,
    "free_objects_period_milliseconds": 0,  # Else a second's worth of dead results piles up.
    "enable_worker_prestart": False,  # Else there is an idle worker for every core.
    "prestart_worker_first_driver": False,
    "worker_niceness": 0,  # Else any busy process on the machine starves the actors.
    "memory_monitor_refresh_ms": 0,  # Else other programs' memory gets our actors killed.
    "health_check_failure_threshold": 1_000_000,  # A lone node that is slow is still the best.
    "kill_worker_timeout_milliseconds": 1_000,  # How long a frozen actor keeps its memory.
    # Nobody reads these.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "debug_dump_period_milliseconds": 0,
    # A lone node has no peer to keep informed.
    "gcs_pull_resource_loads_period_milliseconds": 60_000,
    "raylet_report_resources_period_milliseconds": 1_000,
}

local_node_ids: Callable[[], set[str]] = services.find_node_ids
is_client: Callable[[], bool] = client.ray.is_connected


@contextmanager
def overridden(owner: object, **values: object) -> Iterator[None]:
    """Replace attributes for the block. Unlike an assignment, it fails if Ray has dropped one."""
    originals = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(originals)


def joining(*, private: bool) -> AbstractContextManager[None]:
    """Set Ray's constants for a `ray.init`. Their environment variables count only on import."""
    return overridden(
        ray_constants,
        # Ray's C++ handler takes SIGTERM, and on shutdown resets it behind Python's back.
        RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True,
        # Under `uv run`, Ray would upload the working directory and build an environment from it.
        RAY_ENABLE_UV_RUN_RUNTIME_ENV=False,
        # Ray would swap 127.0.0.1 for the address that routes to the internet.
        ENABLE_RAY_CLUSTER=ray_constants.ENABLE_RAY_CLUSTER and not private,
    )


def printing_on_stderr() -> AbstractContextManager[None]:
    """Send the autoscaler's and raylets' messages to stderr, since stdout holds our results."""

    def forward(data: dict[str, Sequence[str]], ignore_prefix: bool) -> None:
        if data["pid"] in ("raylet", "gcs_server"):
            is_log = "ip" in data  # A line of a log file, and no message to the driver.
            if is_log or NEEDLESS_MESSAGES.search(data["lines"][0]):
                return
            data["lines"] = data["lines"][0].splitlines()[:1]
        worker.print_worker_logs(data, sys.stderr, ignore_prefix)  # type: ignore[arg-type]

    return overridden(worker, print_to_stdstream=forward)


def forget_token() -> None:
    AuthenticationTokenLoader.instance().reset_cache()


def started_clusters() -> Iterator[str]:
    """Yield the addresses that `ray start` recorded, in Ray's usual folder or this user's own."""
    folders: list[str | None] = [None]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "raylet" and process.environ().get("HOME") == os.getenv("HOME"):
                folders += re.findall("--temp_dir=(.*)", "\n".join(process.cmdline()))
    return filter(None, map(utils.read_ray_address, folders))


class BareNode(Node):
    """A Ray node without the API server and the two agents."""

    def start_api_server(self, **_: object) -> None:
        pass

    def start_raylet(self, *args: object, **kwargs: object) -> None:
        """The raylet insists on two agents and dies with them, so it gets two shells that wait."""
        for name in AGENT_PORTS:  # It also waits for them to write down their ports.
            persist_port(self._session_dir, self.node_id, name, NO_PORT)
        shell = ["sh", "-c", "read line", "no-agent"]
        with overridden(
            services, _build_python_executable_command_memory_profileable=lambda *_: shell.copy()
        ):
            super().start_raylet(*args, **kwargs)  # type: ignore[arg-type]


def start_node(folder: Path) -> None:
    """Start the node's processes, print its address as JSON, and exit."""
    params = RayParams(
        node_ip_address="127.0.0.1",
        temp_dir=str(folder),
        raylet_socket_name=str(folder / "raylet"),
        plasma_store_socket_name=str(folder / "store"),
        object_store_memory=min(
            LARGEST_STORE_BYTES, memory_for_store(int(os.environ["SPARRING_MEMORY_BYTES"]))
        ),
        num_gpus=0,
        resources={"TPU": 0},  # Ray asks a metadata service about any TPU that it finds.
        no_monitor=True,
        runtime_env_agent_port=UNUSED_PORT,
        resource_isolation_config=ResourceIsolationConfig(),
        _system_config=SYSTEM_CONFIG,  # type: ignore[arg-type]
    )
    params.update(include_log_monitor=False)
    node = BareNode(params, head=True, shutdown_at_exit=False, spawn_reaper=False)
    folder.chmod(0o700)  # Ray opens it to all users.
    print(json.dumps({"address": node.gcs_address, "folder": str(folder)}), flush=True)
    os._exit(0)  # Leave the processes to reaper.py.


def memory_for_store(memory_bytes: int) -> int:
    memory = memory_bytes // 4
    shared = psutil.disk_usage("/dev/shm").free // 2 if Path("/dev/shm").is_dir() else 0
    # With too little shared memory, as in a plain container, Ray maps a temporary file instead.
    return min(memory, max(shared, 512 << 20))


if __name__ == "__main__":
    start_node(Path(sys.argv[1]))
