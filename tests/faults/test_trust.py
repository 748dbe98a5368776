"""Opening a stranger's file runs nothing of theirs, and the user's own files need no flag."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

import actors
import learner
from actors.workers.game_trust import check_game
from learner.offline.clone import clone
from learner.offline.record import record
from protocols.checkpoint import read_checkpoint, with_occupants, write_checkpoint
from protocols.errors import InputError
from protocols.messages import Occupant
from protocols.origin import Origin
from protocols.settings import Settings
from protocols.trust import Untrusted
from tests.faults.projects import OWN, TRAP, forge, tiny
from tests.games import Guess
from tests.support import sparring

MAKEDIRS = {"game": "os:makedirs", "game_args": {"name": "made"}}


@pytest.fixture
def run(project, fresh):
    tiny("runs/a", **OWN)
    fresh()
    return Path("runs/a")


@pytest.fixture
def trap(project, tmp_path):
    """Code outside the project. The test fails if it is so much as imported."""
    (file := tmp_path / "trap.py").write_text(TRAP.format(str(tmp_path / "sprung")))
    yield f"{file}:make"
    assert not (tmp_path / "sprung").exists()


def test_no_command_calls_the_function_that_a_checkpoint_names(run, capfd):
    record(run, "data", episodes=4)
    forge(run, **MAKEDIRS)
    for line in (
        "test runs/a",
        "watch runs/a --text",
        "estimate runs/a data",
        "record runs/a --out more",
        "exploit runs/a",
        "train --resume runs/a",
    ):
        status, _, said = sparring(capfd, *line.split())
        assert status == 2, line
        assert "os:makedirs(name='made')" in said and "--trust os:makedirs" in said
    assert "--trust os:makedirs" in sparring(capfd, "report", run)[2]
    assert actors.load_agent(run).seat == "guesser"
    assert not Path("made").exists()

    assert "returned None" in sparring(capfd, "test", run, "--trust", "os:makedirs")[2]
    assert Path("made").is_dir()
    with pytest.raises(Untrusted):  # It held for that command alone.
        learner.test(run)


def test_a_runs_settings_file_is_no_more_trusted_than_its_checkpoint(run, trap):
    file = run / "settings.yaml"
    stored = yaml.safe_load(file.read_text())
    for change in (MAKEDIRS, {"opponents": [trap]}, {"network": trap}, {"loss_terms": [trap]}):
        file.write_text(yaml.safe_dump(stored | change))
        with pytest.raises(Untrusted):
            learner.train(file, out="again")
    del stored["format_version"]
    file.write_text(yaml.safe_dump(stored | MAKEDIRS))
    with pytest.raises(Untrusted):
        learner.train(file, out="again")
    assert not Path("made").exists()


def test_a_dataset_names_no_code_and_no_other_settings(run, trap):
    record(run, "data", episodes=4)
    table = pq.read_table("data/part-00000.parquet")
    stored = json.loads(table.schema.metadata[b"sparring.settings"])

    def rewrite(**changes):
        metadata = {"sparring.settings": json.dumps(stored | changes)}
        pq.write_table(table.replace_schema_metadata(metadata), "data/part-00000.parquet")

    for change in (MAKEDIRS, {"encoder": trap}):
        rewrite(**change)
        with pytest.raises(Untrusted):
            clone("data", steps=8)
    rewrite(network=trap, opponents=[trap], out="made")
    clone("data", steps=8, hidden=4)
    assert not Path("made").exists()


@pytest.mark.parametrize("part", ["network", "encoder"])
def test_a_policys_own_parts_are_checked_wherever_it_plays(run, trap, part):
    forge(run, policy={part: trap})
    for use in (actors.load_agent, learner.test, lambda run: tiny("b", **OWN | {"opponents": run})):
        with pytest.raises(Untrusted, match=f"trap.py:make as its {part}"):
            use(run)


def test_opponents_and_terms_are_checked_when_they_are_needed(run, trap):
    forge(run, reward_terms=[trap])
    learner.test(run)
    with pytest.raises(Untrusted, match="reward term"):
        learner.train(resume=run)
    forge(run, reward_terms=[], opponents=[f"hider={trap}@2"])
    for use in (learner.test, lambda run: learner.train(resume=run)):
        with pytest.raises(Untrusted, match="as its opponent"):
            use(run)
    assert learner.test(run, opponents="random")["opponents"] == ["random"]


def test_code_that_one_command_passes_over_is_not_trusted_by_the_next(run, trap, capfd):
    forge(run, loss_terms=[trap])
    record(run, "data", episodes=4)
    with pytest.raises(Untrusted):
        learner.train(resume=run)

    forge(run, loss_terms=[], network=trap)  # Its weights do not name it, but an adversary would.
    assert "as its network" in sparring(capfd, "exploit", run)[2]

    file = run / "settings.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"frozen": {"a": trap}}))
    with pytest.raises(Untrusted):
        learner.train(file, out="again", frozen="b=random")


def test_the_work_in_flight_is_checked_too(run, trap):
    path = forge(run)
    checkpoint = read_checkpoint(path)
    swapped = with_occupants(checkpoint, lambda o: Occupant("code", trap) if o.source else o)
    write_checkpoint(path, swapped)
    with pytest.raises(Untrusted):
        learner.train(resume=run, steps=100)

    acting = checkpoint.training.acting_weights[0]
    specs = {
        name: replace(spec, settings=replace(spec.settings, network=trap))
        for name, spec in acting.specs.items()
    }
    state = replace(checkpoint.training, acting_weights=[replace(acting, specs=specs)] * 2)
    write_checkpoint(path, replace(checkpoint, training=state))
    with pytest.raises(Untrusted):
        learner.train(resume=run, steps=100)


def test_a_pool_holds_only_checkpoints(project, trap):
    Path("pool").mkdir()
    Path("pool/pool.json").write_text(
        json.dumps({"format_version": 1, "train": [trap], "test": []})
    )
    with pytest.raises(InputError, match="a pool holds only checkpoints"):
        tiny("run", **OWN | {"opponents": "pool:train"})


@pytest.mark.parametrize("place", ["runs/a/trap.py", "runs/trap.py"])
def test_code_that_came_with_a_run_is_not_the_projects(run, place):
    Path(place).write_text(TRAP.format("sprung"))
    for game in (f"/theirs/{place}:make", f"{place[:-3].replace('/', '.')}:make"):
        forge(run, game=game, out="/theirs/runs/a")
        with pytest.raises(Untrusted):
            learner.test(run)
    assert not Path("sprung").exists()


def test_a_strangers_whole_project_needs_trust(run, project, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    theirs = Path(shutil.move(project, tmp_path / "mine" / "download"))
    monkeypatch.chdir(tmp_path / "mine")
    with pytest.raises(Untrusted, match=f"--trust {theirs}/g.py:make"):
        learner.test(theirs / run)
    assert learner.test(theirs / run, trust="download")["passes"] == 2


@pytest.mark.parametrize(
    ("game", "arguments", "opens"),
    [
        ("kuhn", {}, True),
        ("FrozenLake-v1", {"map_name": "4x4", "desc": ["SF", "FG"], "is_slippery": False}, True),
        ("pettingzoo.classic.rps_v2:parallel_env", {"max_cycles": 3}, True),
        ("mpe2:mpe/simple_spread-v4", {}, True),
        ("mpe2.simple_spread_v4:env", {}, True),
        ("gymnasium.envs.classic_control.cartpole:CartPoleEnv", {}, True),
        ("g.py:make", {"bot": "g.py:zero"}, True),
        ("g.py:curried", {}, True),
        ("g.py:parallel_env", {}, True),
        ("g.py:make", {"bot": "os:system"}, False),
        ("g.py:makedirs", {"name": "made"}, False),
        ("g.py:HERE.rmdir", {}, False),
        ("g.py:Path.home", {}, False),
        ("g.py:make.__globals__.clear", {}, False),
        ("this:CartPole-v1", {}, False),
        ("gymnasium:make", {"id": "CartPole-v1"}, False),
        ("learner:train", {}, False),
        ("CartPole-v1", {"a": [{"b": "this:Game-v0"}]}, False),
        ("Ant-v5", {"xml_file": "/theirs/ant.xml"}, False),
        ("CartPole-v1", {"wrapper": "os.system"}, False),
    ],
)
def test_which_games_a_file_may_name(project, fresh, capsys, game, arguments, opens):
    fresh()
    settings, origin = Settings(game=game, game_args=arguments), Origin.of("runs/a/settings.yaml")
    if opens:
        check_game(settings, origin)
    else:
        with pytest.raises(Untrusted):
            check_game(settings, origin)
    assert not capsys.readouterr().out  # `this` prints when it is imported.


def test_own_files_need_no_flag_on_a_fresh_machine(project, fresh):
    tiny("runs/a", network="g.py:network", **OWN)
    record("runs/a", "data", episodes=4)
    for use in (
        lambda: learner.test("runs/a"),
        lambda: learner.train(resume="runs/a", steps=40),
        lambda: learner.train("runs/a/settings.yaml", out="runs/b"),
        lambda: clone("data", steps=8, hidden=4),
        lambda: actors.load_agent("runs/a"),
    ):
        fresh()
        assert use()


def test_what_the_user_trained_with_opens_from_any_folder(project, fresh, tmp_path, monkeypatch):
    fresh()
    tiny("runs/a", **OWN)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setattr("protocols.consent._remembered", set())  # as in a new process
    assert learner.test(project / "runs/a")["passes"] == 2


def test_an_agent_needs_no_game(run, caplog):
    Path("g.py").unlink()
    game = Guess()
    seen = game.reset(seed=0)[0]["guesser"]
    action = actors.load_agent(run, greedy=True).act(seen)
    assert action in game.action_space("guesser") and not caplog.messages

    forge(run, spaces=None)  # as the first release stored it
    assert actors.load_agent(run, greedy=True).act(seen) == action
    assert "count from 0" in caplog.text


def test_trust_for_everything_is_refused(tmp_path):
    with pytest.raises(InputError, match="trust=True names nothing"):
        actors.load_agent(tmp_path, trust=True)
