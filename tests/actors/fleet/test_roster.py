import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.fleet.interface import Job
from actors.fleet.roster import Recruit, Roster, Stage


def make(size, ready):
    roster = Roster(lambda actor, job: None)
    for _ in range(size):
        roster.add(Recruit(None, since=0))
    for actor in roster.actors[:ready]:
        roster.ready(actor)
    return roster, list(roster.actors)


def submit(roster, *homes):
    jobs = [Job((), home) for home in homes]
    for job in jobs:
        roster.submit(job)
    return jobs


def test_a_late_actor_finds_work_waiting():
    roster, (early, late) = make(2, ready=1)
    jobs = submit(roster, None, None, None)
    roster.ready(late)
    assert (list(early.jobs), list(late.jobs)) == (jobs[:1], jobs[1:2])
    roster.answered(late, jobs[1])
    assert list(late.jobs) == jobs[2:]


@pytest.mark.parametrize(("quick", "load"), [(True, 2), (False, 1)])
def test_only_quick_actors_get_a_job_in_advance(quick, load):
    roster, actors = make(3, ready=3)
    for actor in actors:
        actor.quick = quick
    submit(roster, *[None] * 3)
    assert [len(actor.jobs) for actor in actors] == [1] * 3
    submit(roster, *[None] * 9)
    assert [len(actor.jobs) for actor in actors] == [load] * 3


def test_homes_wait_for_actors_on_their_way_instead_of_moving_later():
    roster, (early, late) = make(2, ready=1)
    submit(roster, 0, 1, 2, 3)
    roster.ready(late)
    assert (len(early.jobs), len(late.jobs), roster.moved) == (2, 2, 0)


def test_homes_leave_a_stranded_actor_and_return_in_order_when_it_arrives():
    roster, (early, late) = make(2, ready=1)
    first = submit(roster, 0, 1)
    roster.strand(late)
    assert (list(early.jobs), roster.moved) == (first, 0)
    roster.ready(late)
    second = submit(roster, 1)
    assert not late.jobs
    roster.answered(early, first[1])
    assert (list(late.jobs), roster.moved) == (second, 1)


def test_a_discarded_job_is_never_sent():
    roster, (actor,) = make(1, ready=0)
    dropped, kept = submit(roster, None, None)
    dropped.drop()
    roster.ready(actor)
    assert list(actor.jobs) == [kept]


EVENTS = st.tuples(
    st.sampled_from(["submit", "submit", "answer", "lose", "ready", "strand"]), st.integers(0, 11)
)


@given(st.lists(EVENTS, max_size=80))
def test_whatever_happens_each_job_is_answered_once_and_homes_keep_their_order(events):
    roster, _ = make(3, ready=0)
    submitted, answered = [], []

    def answer(actor):
        answered.append(actor.jobs[0])
        roster.answered(actor, actor.jobs[0])

    for event, number in events:
        actor = roster.actors[number % 3]
        if event == "submit":
            submitted += submit(roster, number % 6 or None)
        elif event == "answer" and actor.jobs:
            answer(actor)
        elif event == "lose":
            roster.replace(actor, Recruit(None, since=0))
        elif event == "ready" and actor.stage is not Stage.READY:
            roster.ready(actor)
        elif event == "strand" and actor.stage is Stage.PENDING:
            roster.strand(actor)
    for actor in roster.actors:
        if actor.stage is not Stage.READY:
            roster.ready(actor)
    while busy := [actor for actor in roster.actors if actor.jobs]:
        answer(busy[-1])

    assert sorted(answered, key=submitted.index) == submitted
    for home in range(1, 6):
        assert [j for j in answered if j.home == home] == [j for j in submitted if j.home == home]
