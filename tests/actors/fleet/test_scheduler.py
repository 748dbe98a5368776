import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.actors.fleet.interface import Job
from sparring.actors.fleet.scheduler import ActorRecord, Scheduler, Stage


def make(size, ready):
    scheduler = Scheduler(lambda actor, job: None)
    for _ in range(size):
        scheduler.add(ActorRecord(None, since=0))
    for actor in scheduler.actors[:ready]:
        scheduler.ready(actor)
    return scheduler, list(scheduler.actors)


def submit(scheduler, *homes):
    jobs = [Job((), home) for home in homes]
    for job in jobs:
        scheduler.submit(job)
    return jobs


def test_a_late_actor_finds_work_waiting():
    scheduler, (early, late) = make(2, ready=1)
    jobs = submit(scheduler, None, None, None)
    scheduler.ready(late)
    assert (list(early.jobs), list(late.jobs)) == (jobs[:1], jobs[1:2])
    scheduler.answered(late, jobs[1])
    assert list(late.jobs) == jobs[2:]


@pytest.mark.parametrize(("quick", "load"), [(True, 2), (False, 1)])
def test_only_quick_actors_get_a_job_in_advance(quick, load):
    scheduler, actors = make(3, ready=3)
    for actor in actors:
        actor.quick = quick
    submit(scheduler, *[None] * 3)
    assert [len(actor.jobs) for actor in actors] == [1] * 3
    submit(scheduler, *[None] * 9)
    assert [len(actor.jobs) for actor in actors] == [load] * 3


def test_homes_wait_for_actors_on_their_way_instead_of_moving_later():
    scheduler, (early, late) = make(2, ready=1)
    submit(scheduler, 0, 1, 2, 3)
    scheduler.ready(late)
    assert (len(early.jobs), len(late.jobs), scheduler.moved) == (2, 2, 0)


def test_homes_leave_a_stranded_actor_and_return_in_order_when_it_arrives():
    scheduler, (early, late) = make(2, ready=1)
    first = submit(scheduler, 0, 1)
    scheduler.strand(late)
    assert (list(early.jobs), scheduler.moved) == (first, 0)
    scheduler.ready(late)
    second = submit(scheduler, 1)
    assert not late.jobs
    scheduler.answered(early, first[1])
    assert (list(late.jobs), scheduler.moved) == (second, 1)


def test_a_discarded_job_is_never_sent():
    scheduler, (actor,) = make(1, ready=0)
    dropped, kept = submit(scheduler, None, None)
    dropped.drop()
    scheduler.ready(actor)
    assert list(actor.jobs) == [kept]


EVENTS = st.tuples(
    st.sampled_from(["submit", "submit", "answer", "lose", "ready", "strand"]), st.integers(0, 11)
)


@given(st.lists(EVENTS, max_size=80))
def test_whatever_happens_each_job_is_answered_once_and_homes_keep_their_order(events):
    scheduler, _ = make(3, ready=0)
    submitted, answered = [], []

    def answer(actor):
        answered.append(actor.jobs[0])
        scheduler.answered(actor, actor.jobs[0])

    for event, number in events:
        actor = scheduler.actors[number % 3]
        if event == "submit":
            submitted += submit(scheduler, number % 6 or None)
        elif event == "answer" and actor.jobs:
            answer(actor)
        elif event == "lose":
            scheduler.replace(actor, ActorRecord(None, since=0))
        elif event == "ready" and actor.stage is not Stage.READY:
            scheduler.ready(actor)
        elif event == "strand" and actor.stage is Stage.PENDING:
            scheduler.strand(actor)
    for actor in scheduler.actors:
        if actor.stage is not Stage.READY:
            scheduler.ready(actor)
    while busy := [actor for actor in scheduler.actors if actor.jobs]:
        answer(busy[-1])

    assert sorted(answered, key=submitted.index) == submitted
    for home in range(1, 6):
        assert [j for j in answered if j.home == home] == [j for j in submitted if j.home == home]
