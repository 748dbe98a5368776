"""Toy workers on a private Ray instance, which all of these tests share."""

import os
import signal
import threading
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from ray.exceptions import RayError
from threadpoolctl import threadpool_info

from sparring.actors.fleet import Interrupted, connect, remote
from sparring.protocols.errors import InputError, RunError, UserCodeError
from tests.actors.fleet import toys
from tests.actors.fleet.toys import Caller, Diarist, fail, wait_for

pytestmark = pytest.mark.slow

user = SimpleNamespace(heard=[], stopping=False)


@pytest.fixture(scope="module")
def cluster():
    with connect(
        inline=False, address="local", announce=user.heard.append, interrupted=lambda: user.stopping
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def pair(cluster):
    fleet = cluster.fleet("pair", Caller, 2, deadline_s=100)
    wait_for(lambda: fleet.status.ready == 2)
    return fleet


@pytest.fixture
def new_fleet(cluster):
    fleets = []

    def make(make_worker=Caller, size=1, deadline_s=100):
        fleets.append(
            cluster.fleet(f"toy{len(user.heard)}", make_worker, size, deadline_s=deadline_s)
        )
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()


def test_work_goes_on_while_the_caller_is_away(pair, tmp_path):
    paths = [tmp_path / str(number) for number in range(12)]
    jobs = [pair.submit(path.touch) for path in paths]
    wait_for(lambda: all(path.exists() for path in paths))
    assert [pair.result(job) for job in jobs] == [None] * 12


def test_a_slow_job_holds_up_one_actor_only(pair, tmp_path):
    slow = pair.submit(toys.pid_once_present, tmp_path / "go")
    others = {pair.result(pair.submit(os.getpid)) for _ in range(10)}
    assert not pair.done(slow)
    (tmp_path / "go").touch()
    assert len(others) == 1
    assert pair.result(slow) not in others


def test_a_private_instance_shares_out_no_gpu(cluster):
    assert cluster.reserve_gpu() is None


def test_map_keeps_the_order(pair):
    assert list(pair.map((abs, -number) for number in range(50))) == list(range(50))


def test_large_arrays_travel_without_a_copy(cluster, pair):
    shared = cluster.share(np.arange(500_000))

    def double(nest):
        array = nest["weights"][0].get()
        return array.flags.writeable, array * 2

    copied, result = pair.result(pair.submit(double, {"weights": [shared]}))
    assert not copied
    assert not result.flags.writeable  # Only a view of the object store is read-only.
    assert np.array_equal(result, shared.get() * 2)


@pytest.mark.parametrize("kind", [InputError, RunError, UserCodeError, KeyError])
def test_errors_arrive_as_they_were_raised(pair, kind):
    with pytest.raises(kind) as caught:
        pair.result(pair.submit(fail, kind("the reason")))
    assert (type(caught.value), caught.value.args) == (kind, ("the reason",))
    assert pair.status.restarts == 0


def test_what_cannot_travel_fails_its_job_and_no_actor(pair):
    with pytest.raises(TypeError, match="lock"):
        pair.result(pair.submit(id, threading.Lock()))
    with pytest.raises(RunError, match="lock"):
        pair.result(pair.submit(lambda: threading.Lock()))
    with pytest.raises(RunError, match="lock"):
        pair.result(pair.submit(lambda: fail(ValueError(threading.Lock()))))
    assert (pair.status.restarts, pair.status.in_flight) == (0, 0)


def test_workers_use_one_thread(pair):
    def threads():
        np.ones((2, 2)) @ np.ones((2, 2))
        return {pool["num_threads"] for pool in threadpool_info()}, os.environ["OMP_NUM_THREADS"]

    assert pair.result(pair.submit(threads)) == ({1}, "1")


def test_a_long_wait_is_announced_once_and_can_be_interrupted(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 0.05)
    job = pair.submit(toys.pid_once_present, tmp_path / "go")
    threading.Timer(0.6, setattr, (user, "stopping", True)).start()
    with pytest.raises(Interrupted):
        pair.result(job)
    user.stopping = False
    (tmp_path / "go").touch()
    assert pair.result(job) != os.getpid()
    assert sum("slow pair job" in notice for notice in user.heard) == 1


def test_homes_keep_their_state_until_their_actor_dies(new_fleet):
    fleet = new_fleet(Diarist, size=2)

    def write(entries):
        jobs = {home: [fleet.submit(home, e, home=home) for e in entries] for home in range(4)}
        return [fleet.result(jobs[home][-1]) for home in range(4)]

    pids, diaries = zip(*write("abc"), strict=True)
    assert diaries == (list("abc"),) * 4
    assert pids.count(pids[0]) == 2
    os.kill(pids[0], signal.SIGKILL)
    for pid, (_, diary) in zip(pids, write("de"), strict=True):
        assert diary == list("de" if pid == pids[0] else "abcde")
    assert (fleet.status.moved, fleet.status.restarts) == (2, 1)


@pytest.mark.parametrize(("number", "timeouts"), [(signal.SIGKILL, 0), (signal.SIGSTOP, 1)])
def test_a_dead_or_frozen_actor_is_replaced(new_fleet, tmp_path, number, timeouts):
    fleet = new_fleet(deadline_s=2)
    struck = fleet.submit(toys.signal_first_attempt, number, tmp_path / "marker")
    assert fleet.result(fleet.submit(abs, -1)) == 1
    status = fleet.status
    assert (status.ready, status.restarts, status.timeouts, status.retries) == (1, 1, timeouts, 1)
    wait_for(lambda: not psutil.pid_exists(fleet.result(struck)))


def test_a_job_that_lost_an_object_is_done_again(new_fleet, tmp_path):
    def lose_once(marker):
        if not marker.exists():
            marker.touch()
            raise RayError("the node with this object is gone")
        return "found"

    fleet = new_fleet()
    assert fleet.result(fleet.submit(lose_once, tmp_path / "marker")) == "found"
    assert fleet.status.retries == 1


def test_the_deadline_leaves_out_starting_and_queueing(new_fleet):
    fleet = new_fleet(lambda: time.sleep(2) or Caller(), deadline_s=1.5)
    jobs = [fleet.submit(time.sleep, 0.2, home=0) for _ in range(10)]
    fleet.result(jobs[-1])
    assert fleet.status.timeouts == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [((toys.signal_self, signal.SIGKILL), "crashes"), ((time.sleep, 1000), "hangs")],
)
def test_a_job_that_always_costs_its_actor_ends_alone(new_fleet, monkeypatch, call, cause):
    monkeypatch.setattr(remote, "MAX_CRASHES", 2)
    monkeypatch.setattr(remote, "MAX_TIMEOUTS", 2)
    fleet = new_fleet(deadline_s=1)
    deadly, innocent = fleet.submit(*call, home=0), fleet.submit(abs, -1, home=0)
    with pytest.raises(RunError, match=f"cost 2 actors.*{cause}"):
        fleet.result(deadly)
    assert fleet.result(innocent) == 1


def test_losses_of_different_jobs_never_add_up(new_fleet, monkeypatch, tmp_path):
    monkeypatch.setattr(remote, "MAX_CRASHES", 2)
    calls = [(toys.signal_first_attempt, signal.SIGKILL, tmp_path / name) for name in "abc"]
    assert len(set(new_fleet().map(calls))) == 3


def test_a_worker_that_cannot_be_made_fails_every_job(new_fleet):
    fleet = new_fleet(partial(fail, InputError("no such game")))
    for _ in range(2):
        with pytest.raises(InputError, match="no such game"):
            fleet.result(fleet.submit())


def test_actors_that_always_die_while_starting_end_the_fleet(new_fleet, monkeypatch):
    monkeypatch.setattr(remote, "MAX_CRASHES", 1)
    fleet = new_fleet(partial(toys.signal_self, signal.SIGKILL))
    with pytest.raises(RunError, match="actor will start"):
        fleet.result(fleet.submit())


def test_closing_closes_the_worker_and_ends_its_process(new_fleet, tmp_path):
    fleet = new_fleet(partial(Caller, tmp_path / "closed"))
    pid = fleet.result(fleet.submit(os.getpid))
    fleet.close()
    assert (tmp_path / "closed").exists()
    wait_for(lambda: not psutil.pid_exists(pid))
