"""A joined Ray instance: stores shared values, launches actors and makes fleets of them."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import ray
from ray import cloudpickle

from sparring.actors.fleet import host
from sparring.actors.fleet.cluster import Cluster
from sparring.actors.fleet.interface import POLL_S, Fleet, Notices, Shared, T, User, Worker
from sparring.actors.fleet.project import Project
from sparring.actors.fleet.remote import RemoteFleet
from sparring.protocols.user_code import PACKAGE

NO_FREE_GPU = "Waiting for a GPU: Ray has given out all of this node's. --device cuda:0 shares one."

cloudpickle.register_pickle_by_value(host)


class SharedRef(Shared[T]):
    """A shared value that travels as a reference, and is fetched on first use."""

    def __init__(self, reference: "ray.ObjectRef[T]") -> None:
        self._reference = reference

    def get(self) -> T:
        if not hasattr(self, "_value"):
            self._value = ray.get(self._reference)
        return self._value

    def __reduce__(self) -> tuple[object, ...]:
        return SharedRef, (self._reference,)


@dataclass
class ServiceWorker:
    """A worker that calls its service's methods by name."""

    service: object

    def run(self, method: str, *args: object) -> object:
        return getattr(self.service, method)(*args)


@dataclass
class ServiceProxy:
    """Forwards each method call to the service that an actor holds, and waits for the result."""

    handle: host.Handle

    def __getattr__(self, method: str) -> Callable[..., object]:
        if method.startswith("_"):  # Pickling asks for these.
            raise AttributeError(method)
        return lambda *args: _unwrap(ray.get(self.handle.run.remote(method, *args)))


def _unwrap(reply: host.Reply) -> object:
    value, error = reply
    if error is not None:
        raise error
    return value


class RayCluster(Cluster):
    def __init__(
        self, user: User, cleanup: ExitStack, project: Project, output: Path | None
    ) -> None:
        """`output` is the pipe that a private instance's actors print to, and None on a cluster."""
        super().__init__(user, cleanup)
        self._notices, self._project = Notices(user), project
        self._cpus = (
            0 if output else 1
        )  # A private instance cannot grow, so its actors ask for none.
        self._fleets: list[RemoteFleet] = []
        self._node = ray.get_runtime_context().get_node_id()
        self._host = ray.remote(host.Host)
        self._host_args = (str(PACKAGE.parent), output and str(output))

    @property
    def cores(self) -> int | None:
        return None if self._cpus else super().cores

    def reserve_gpu(self) -> int | None:
        (node,) = [node for node in ray.nodes() if node["NodeID"] == self._node]
        if (
            node["Resources"].get("GPU", 0) < 1 or ray.get_gpu_ids()
        ):  # Inside a task, Ray chose already.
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
        return SharedRef(ray.put(value))

    def beside_driver(self, service: T) -> T:
        if not self._cpus:  # A private instance has no other node.
            return service
        handle = self._launch(0, label_selector={"ray.io/node-id": self._node})
        self._cleanup.callback(ray.kill, handle)
        setup = self._project, cloudpickle.dumps(partial(ServiceWorker, service))
        started = handle.start.remote(setup, self._node)
        notice = "Waiting for an actor to start on this machine."
        self._user.wait_until(lambda: ray.wait([started], timeout=POLL_S)[0], notice)
        _unwrap(ray.get(started))
        return cast(T, ServiceProxy(handle))

    def fleet(
        self, name: str, make_worker: Callable[[], Worker], size: int, *, deadline_s: float
    ) -> Fleet:
        if size == 0:
            return super().fleet(name, make_worker, size, deadline_s=deadline_s)
        # The maker is pickled separately, since loading it needs the project on the worker's path.
        setup = ray.put((self._project, cloudpickle.dumps(make_worker)))
        fleet = RemoteFleet(
            name,
            self._launch,
            (setup, self._node),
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
