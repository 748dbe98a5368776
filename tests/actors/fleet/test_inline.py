from functools import partial

import pytest

from sparring.actors.fleet import Interrupted, connect
from sparring.actors.fleet.interface import Notices, User
from sparring.protocols.errors import InputError
from tests.actors.fleet.toys import Caller, fail


def test_jobs_run_lazily_and_in_order_and_the_worker_is_closed(tmp_path):
    ran = []
    with connect(inline=True) as cluster:
        fleet = cluster.fleet("toy", partial(Caller, tmp_path / "closed"), 3, deadline_s=1)
        jobs = [fleet.submit(ran.append, number) for number in range(4)]
        assert (ran, fleet.status.in_flight) == ([], 4)
        fleet.discard(jobs[1])
        assert fleet.done(jobs[2])
        assert ran == [0, 2]
    assert (tmp_path / "closed").exists()


def test_an_error_belongs_to_its_own_job():
    with connect(inline=True) as cluster:
        fleet = cluster.fleet("toy", Caller, 1, deadline_s=1)
        bad, good = fleet.submit(fail, InputError("no")), fleet.submit(cluster.share(7).get)
        assert fleet.result(good) == 7
        with pytest.raises(InputError, match="no"):
            fleet.result(bad)


def test_an_interrupted_wait_keeps_its_job():
    stop = [True]
    with connect(inline=True, interrupted=lambda: bool(stop)) as cluster:
        fleet = cluster.fleet("toy", Caller, 1, deadline_s=1)
        job = fleet.submit(abs, -2)
        with pytest.raises(Interrupted):
            fleet.result(job)
        stop.clear()
        assert fleet.result(job) == 2


def test_map_reads_only_a_little_ahead_and_drops_what_is_left():
    calls = ((abs, -number) for number in range(100))
    with connect(inline=True) as cluster:
        fleet = cluster.fleet("toy", Caller, 1, deadline_s=1)
        results = fleet.map(calls)
        assert [next(results), next(results)] == [0, 1]
        results.close()
        assert (next(calls), fleet.status.in_flight) == ((abs, -4), 0)


def test_a_topic_is_repeated_ever_more_rarely(monkeypatch):
    heard = []
    notices = Notices(User(heard.append, lambda: False))
    for now in range(0, 500, 10):
        monkeypatch.setattr("sparring.actors.fleet.interface.time.monotonic", lambda now=now: now)
        notices.post("slow", now)
    notices.post("another", "news")
    notices.deliver()
    assert heard == [0, 70, 200, 450, "news"]
