"""A joined Ray instance: stores shared values, launches actors and makes fleets of them."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import ray
from ray import cloudpickle

from actors.fleet import host
from actors.fleet.cluster import Cluster
from actors.fleet.interface import POLL_S, Fleet, Notices, Shared, T, User, Worker
from actors.fleet.project import Project
from actors.fleet.remote import RemoteFleet
from protocols.imports import OUR_ROOT

NO_FREE_GPU = "Waiting for a GPU: Ray has given out all of this node's. --device cuda:0 shares one."

cloudpickle.register_pickle_by_value(host)


class Stored(Shared[T]):
    """A shared value that travels as a reference, and is fetched on first use."""

    def __init__(self, reference: "ray.ObjectRef[T]") -> None:
        self._reference = reference

    def get(self) -> T:
        if not hasattr(self, "_value"):
            self._value = ray.get(self._reference)
        return self._value

    def __reduce__(self) -> tuple[object, ...]:
        return Stored, (self._reference,)


@dataclass
class Served:
    """A worker that calls its service's methods by name."""

    service: object

    def run(self, method: str, *args: object) -> object:
        return getattr(self.service, method)(*args)


@dataclass
class StandIn:
    handle: host.Handle

    def __getattr__(self, method: str) -> Callable[..., object]:
        if method.startswith("_"):  # Pickling asks for these.
            raise AttributeError(method)
        return lambda *args: _unwrapped(ray.get(self.handle.run.remote(method, *args)))


def _unwrapped(reply: host.Reply) -> object:
    value, error = reply
    if error is not None:
        raise error
    return value


class Session(Cluster):
    def __init__(self, user: User, cleanup: ExitStack, project: Project, output: Path | None):
        """Only a private instance has an `output`. Its actors ask for no CPU, as it cannot grow."""
        super().__init__(user, cleanup)
        self._notices, self._project = Notices(user), project
        self._cpus = 0 if output else 1
        self._fleets: list[RemoteFleet] = []
        self._node = ray.get_runtime_context().get_node_id()
        self._host = ray.remote(host.Host)
        # Ray puts the driver's working directory and its script's folder first on the path.
        user_folders = {project.working_directory, Path(sys.argv[0]).resolve().parent} - {OUR_ROOT}
        self._host_args = (str(OUR_ROOT), list(map(str, user_folders)), output and str(output))

    @property
    def cores(self) -> int | None:
        return None if self._cpus else super().cores

    def reserve_gpu(self) -> int | None:
        (node,) = [node for node in ray.nodes() if node["NodeID"] == self._node]
        if node["Resources"].get("GPU", 0) < 1 or ray.get_gpu_ids():  # A task has its own.
            return None
        holder = self._launch(0, num_gpus=1, label_selector={"ray.io/node-id": self._node})
        self._cleanup.callback(ray.kill, holder)
        placed = holder.placed.remote()
        self._user.wait_until(lambda: ray.wait([placed], timeout=POLL_S)[0], NO_FREE_GPU)
        card = str(ray.get(placed)[0][0])
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None and card.isdecimal():
            return int(card)
        if card in (cards := (visible or "").split(",")):
            return cards.index(card)
        ray.kill(holder)
        self._user.announce(f"No GPU is reserved: CUDA_VISIBLE_DEVICES lacks Ray's choice, {card}.")
        return None

    def share(self, value: T) -> Shared[T]:
        return Stored(ray.put(value))

    def beside_driver(self, service: T) -> T:
        if not self._cpus:  # A private instance has no other node.
            return service
        handle = self._launch(0, label_selector={"ray.io/node-id": self._node})
        self._cleanup.callback(ray.kill, handle)
        recipe = self._project, cloudpickle.dumps(partial(Served, service))
        started = handle.start.remote(recipe, self._node)
        notice = "Waiting for an actor to start on this machine."
        self._user.wait_until(lambda: ray.wait([started], timeout=POLL_S)[0], notice)
        _unwrapped(ray.get(started))
        return cast(T, StandIn(handle))

    def fleet(
        self, name: str, make_worker: Callable[[], Worker], size: int, *, deadline_s: float
    ) -> Fleet:
        if size == 0:
            return super().fleet(name, make_worker, size, deadline_s=deadline_s)
        # Pickled apart, because it can be read only once the project has been entered.
        recipe = ray.put((self._project, cloudpickle.dumps(make_worker)))
        fleet = RemoteFleet(
            name,
            self._launch,
            (recipe, self._node),
            size,
            cpus=self._cpus,
            deadline_s=deadline_s,
            notices=self._notices,
            fleets=self._fleets,
        )
        self._fleets.append(fleet)
        return self._cleanup.enter_context(closing(fleet))

    def _launch(self, cpus: int, **options: object) -> host.Handle:
        asked = self._host.options(num_cpus=cpus, enable_task_events=False, **options)
        return cast(host.Handle, asked.remote(*self._host_args))
