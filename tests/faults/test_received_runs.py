"""Opening a stranger's file runs nothing of theirs, and the user's own files need no flag."""

import hashlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

import sparring
from sparring import clone, record
from sparring.actors.workers.games import check_stored_game
from sparring.learner.config import stored as stored_settings
from sparring.protocols import consent, migrations, trust
from sparring.protocols.checkpoint import read_checkpoint, with_occupants, write_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Occupant
from sparring.protocols.origin import Origin
from sparring.protocols.settings import Settings
from sparring.protocols.trust import Untrusted
from tests.faults.projects import OWN, TRAP, forge, tiny
from tests.games import Guess
from tests.support import command

ORIGIN = Origin.of("/received/run/settings.yaml")
MAKEDIRS = {"game": "os:makedirs", "game_args": {"name": "made"}}


@pytest.fixture
def run(project):
    tiny("runs/a", **OWN)
    return Path("runs/a")


@pytest.fixture
def trap(project, tmp_path):
    """Code outside the project. The test fails if it is so much as imported."""
    (file := tmp_path / "trap.py").write_text(TRAP.format(str(tmp_path / "sprung")))
    yield f"{file}:make"
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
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
        status, _, said = command(capfd, *line.split())
        assert status == 2, line
        assert "os:makedirs(name='made')" in said and "--trust os:makedirs" in said
    assert "--trust os:makedirs" in command(capfd, "report", run)[2]
    assert sparring.load_agent(run).seat == "guesser"
    assert not Path("made").exists()

    assert "returned None" in command(capfd, "test", run, "--trust", "os:makedirs")[2]
    assert Path("made").is_dir()
    with pytest.raises(Untrusted):  # It held for that command alone.
        sparring.test(run)


@pytest.mark.slow
def test_a_runs_settings_file_is_no_more_trusted_than_its_checkpoint(run, trap):
    file = run / "settings.yaml"
    stored = yaml.safe_load(file.read_text())
    for change in (MAKEDIRS, {"opponents": [trap]}, {"network": trap}, {"loss_terms": [trap]}):
        file.write_text(yaml.safe_dump(stored | change))
        with pytest.raises(Untrusted):
            sparring.train(file, out="again")
    del stored["format_version"]
    file.write_text(yaml.safe_dump(stored | MAKEDIRS))
    with pytest.raises(Untrusted):
        sparring.train(file, out="again")
    assert not Path("made").exists()


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("part", ["network", "encoder"])
def test_a_policys_own_parts_are_checked_wherever_it_plays(run, trap, part):
    forge(run, policy={part: trap})
    for use in (
        sparring.load_agent,
        sparring.test,
        lambda run: tiny("b", **OWN | {"opponents": run}),
    ):
        with pytest.raises(Untrusted, match=f"trap.py:make as its {part}"):
            use(run)


@pytest.mark.slow
def test_opponents_and_terms_are_checked_when_they_are_needed(run, trap):
    forge(run, reward_terms=[trap])
    sparring.test(run)
    with pytest.raises(Untrusted, match="reward term"):
        sparring.train(resume=run)
    forge(run, reward_terms=[], opponents=[f"hider={trap}@2"])
    for use in (sparring.test, lambda run: sparring.train(resume=run)):
        with pytest.raises(Untrusted, match="as its opponent"):
            use(run)
    assert sparring.test(run, opponents="random")["opponents"] == ["random"]


@pytest.mark.slow
def test_code_that_one_command_passes_over_is_not_trusted_by_the_next(run, trap, capfd):
    forge(run, loss_terms=[trap])
    record(run, "data", episodes=4)
    with pytest.raises(Untrusted):
        sparring.train(resume=run)

    forge(run, loss_terms=[], network=trap)  # Its weights do not name it, but an adversary would.
    assert "as its network" in command(capfd, "exploit", run)[2]

    file = run / "settings.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"frozen": {"a": trap}}))
    with pytest.raises(Untrusted):
        sparring.train(file, out="again", frozen="b=random")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opponents", "test_opponents", "validation_opponents"])
@pytest.mark.parametrize("form", ["{}", "{}:test", "hider={}[0]"])
def test_a_stored_list_of_opponents_is_not_imported_unasked(run, trap, capfd, name, form):
    forge(run, **{name: [form.format(trap)]})
    assert command(capfd, "train", "--resume", run)[0] == 2
    for line in ("test runs/a", "test runs/a --opponents random", "record runs/a --out data"):
        command(capfd, *line.split())  # These may pass the opponent over, or refuse it.


@pytest.mark.slow
def test_the_work_in_flight_is_checked_too(run, trap):
    path = forge(run)
    checkpoint = read_checkpoint(path)
    swapped = with_occupants(checkpoint, lambda o: Occupant("code", trap) if o.source else o)
    write_checkpoint(path, swapped)
    with pytest.raises(Untrusted):
        sparring.train(resume=run, steps=100)

    acting = checkpoint.training.acting_weights[0]
    specs = {
        name: replace(spec, settings=replace(spec.settings, network=trap))
        for name, spec in acting.specs.items()
    }
    state = replace(checkpoint.training, acting_weights=[replace(acting, specs=specs)] * 2)
    write_checkpoint(path, replace(checkpoint, training=state))
    with pytest.raises(Untrusted):
        sparring.train(resume=run, steps=100)


def test_a_pool_holds_only_checkpoints(project, trap):
    Path("pool").mkdir()
    Path("pool/pool.json").write_text(
        json.dumps({"format_version": 1, "train": [trap], "test": []})
    )
    with pytest.raises(InputError, match="a pool holds only checkpoints"):
        tiny("run", **OWN | {"opponents": "pool:train"})


@pytest.mark.slow
@pytest.mark.parametrize("function", ["g.py:clean", "g:clean"])
def test_a_received_run_cannot_call_the_readers_other_functions(run, capfd, function):
    Path("keep").mkdir()
    forge(run, game=function, game_args={"folder": "keep"})
    status, _, errors = command(capfd, "test", run)
    assert status == 2 and "clean(folder='keep') as its game" in errors
    assert Path("keep").is_dir()


@pytest.mark.slow
def test_code_is_allowed_only_in_the_role_in_which_it_was_used(run, project):
    forge(run, game=f"{project}/g.py:zero")
    with pytest.raises(Untrusted, match=r"zero\(\) as its game"):
        sparring.test(run)
    forge(run, game=f"{project}/g.py:make", opponents=[f"{project}/g.py:make"])
    with pytest.raises(Untrusted, match="make as its opponent"):
        sparring.test(run)


@pytest.mark.slow
def test_naming_one_function_of_a_file_does_not_trust_the_others(run):
    Path("keep").mkdir()
    theirs = {"game": "/theirs/g.py:clean", "network": "/theirs/g.py:network"}
    forge(run, game_args={"folder": "keep"}, **theirs)
    with pytest.raises(Untrusted, match="as its game"):
        sparring.test(run, network="g.py:network")
    assert Path("keep").is_dir()


@pytest.mark.slow
def test_a_received_run_brings_no_address_host_logger_or_folder(run, tmp_path, fresh, caplog):
    theirs = {"address": "127.0.0.1:1", "metrics_host": "127.0.0.2", "out": str(tmp_path / "out")}
    theirs |= {"wandb": True, "tensorboard": True, "metrics_port": 1}
    defaults = {name: getattr(Settings, name) for name in theirs}
    file = run / "settings.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | theirs))
    forge(run, **theirs)

    # These come first, so that nothing is started if the stored values do get through.
    named, _ = stored_settings.read_given(file, {})
    _, resumed = stored_settings.prepare_resume(read_checkpoint(run), None)
    for values in (named, vars(resumed)):
        assert {name: values[name] for name in theirs} == defaults
    assert "--address, --metrics-host, --metrics-port, --out, --tensorboard, --wandb" in caplog.text
    assert stored_settings.read_given(file, {"wandb": True})[0]["wandb"]

    again = Path(sparring.train(file)["run"])
    assert again.parent == Path("runs").absolute() and not (tmp_path / "out").exists()
    sparring.train(resume=run, steps=40)
    assert (
        yaml.safe_load(file.read_text()).items()
        >= (defaults | {"out": str(run.absolute())}).items()
    )


@pytest.mark.slow
def test_the_users_own_run_keeps_its_destinations_where_it_was_trained(project, caplog):
    tiny("runs/a", metrics_host="localhost", **OWN)
    shutil.copytree("runs/a", "runs/copy")
    _, own = stored_settings.prepare_resume(read_checkpoint("runs/a"), None)
    assert own.metrics_host == "localhost" and "--metrics-host" not in caplog.text
    _, copied = stored_settings.prepare_resume(read_checkpoint("runs/copy"), None)
    assert copied.metrics_host == "127.0.0.1" and "--metrics-host" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_resume_changes_no_file_that_a_run_links_to(run, link):
    (notes := Path("notes.txt").absolute()).write_text("mine")
    (run / "metrics.jsonl").unlink()
    link(notes, run / "metrics.jsonl")
    (run / ".lock").unlink()
    (run / ".lock").symlink_to(notes)
    assert sparring.train(resume=run, steps=100)["steps"] >= 100
    assert notes.read_text() == "mine"


@pytest.mark.slow
def test_a_received_run_writes_through_no_link_to_a_folder(run):
    (keep := Path("keep").absolute()).mkdir()
    (run / "tests").symlink_to(keep)
    received = shutil.copytree(run, "received", symlinks=True)
    for use in (sparring.test, sparring.exploit, lambda run: sparring.train(resume=run)):
        with pytest.raises(InputError, match=r"tests is a link to .*keep.* --trust"):
            use(received)
    assert not any(keep.iterdir())
    assert sparring.test(received, trust=received)["file"] and sparring.test(run)["file"]


def test_a_received_archives_code_does_not_pass_for_the_users_of_that_name(
    project, tmp_path, monkeypatch
):
    Path("code").mkdir()
    Path("g.py").rename("code/g.py")
    trust.record_code_use("game", "code/g.py:make", {})
    (tmp_path / "elsewhere/code").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    Path("code/g.py").touch()
    for game in ("code/g.py:make", f"{Path.cwd()}/code/g.py:make"):
        check_stored_game(Settings(game=game), Origin.of("runs/a/settings.yaml"))
        with pytest.raises(Untrusted):
            check_stored_game(Settings(game=game), Origin.of("code/runs/a/settings.yaml"))


@pytest.mark.slow
def test_a_received_project_needs_trust_each_time(run, project, tmp_path, monkeypatch, fresh):
    fresh()
    (tmp_path / "mine").mkdir()
    theirs = Path(shutil.move(project, tmp_path / "mine" / "download"))
    monkeypatch.chdir(tmp_path / "mine")
    sparring.train(resume=theirs / run, steps=40, trust="download")
    with pytest.raises(Untrusted, match=f"--trust {theirs}/g.py:make"):
        sparring.test(theirs / run)


def is_allowed(check, *arguments):
    try:
        check(*arguments)
    except Untrusted:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "arguments", "allowed"),
    [
        ("kuhn", {}, True),
        ("FrozenLake-v1", {"map_name": "4x4", "desc": ["SF", "FG"], "is_slippery": False}, True),
        ("pettingzoo.classic.rps_v2:parallel_env", {"max_cycles": 3}, True),
        ("mpe2:mpe/simple_spread-v4", {}, True),
        ("mpe2.simple_spread_v4:env", {}, True),
        ("gymnasium.envs.classic_control.cartpole:CartPoleEnv", {}, True),
        ("sparring:make_env(api='parallel')", {"name": "kuhn"}, True),
        ("g.py:make", {"bot": "g.py:zero"}, True),
        ("g.py:make", {"size": 3, "walls": [True, None]}, True),
        ("g.py:make", {"bot": "keep"}, False),
        ("g.py:make(bot=keep)", {}, False),
        ("g.py:make", {"port": 8080}, False),
        ("mpe2.simple_spread_v4:env", {"log_dir": "keep"}, False),
        ("mpe2.simple_spread_v4:env", {"log_dir": None, "layout": "ring", "support": 1}, True),
        ("CartPole-v1", {"peer": "127.0.0.2"}, False),
        ("gymnasium:make", {"id": "CartPole-v1"}, True),
        ("gymnasium:make", {"id": "Taxi-v3"}, False),
        ("g.py:make", {"bot": "g.py:clean"}, False),
        ("g.py:make(bot=os:system)", {}, False),
        ("g.py:shutil.rmtree", {"path": "keep"}, False),
        ("g.py:HERE.rmdir", {}, False),
        ("g.py:make.__globals__.clear", {}, False),
        ("this:CartPole-v1", {}, False),
        ("sparring:train", {}, False),
        ("sparring:make_env", {"name": "os:getcwd"}, False),
        ("sparring.envs.catalogue:load_game", {"name": "kuhn"}, False),
        ("sparring.actors.policy.convolutions:Cnn", {}, False),
        ("CartPole-v1", {"a": [{"b": "this:Game-v0"}]}, False),
        ("Ant-v5", {"xml_file": "/theirs/ant.xml"}, False),
        ("CartPole-v1", {"wrapper": "os.system"}, False),
    ],
)
def test_which_games_a_file_may_name(project, capsys, game, arguments, allowed):
    trust.record_code_use("game", "g.py:make", {"bot": "g.py:zero"})
    trust.record_code_use("game", "gymnasium:make", {"id": "CartPole-v1"})
    assert (
        is_allowed(check_stored_game, Settings(game=game, game_args=arguments), ORIGIN) == allowed
    )
    assert not capsys.readouterr().out  # `this` prints when it is imported.


def test_a_file_cannot_name_any_method_of_the_game_as_its_mask(project):
    def check(mask):
        check_stored_game(Settings(game="CartPole-v1", action_mask=mask), ORIGIN)

    assert is_allowed(check, "get_action_mask") and not is_allowed(check, "moves")
    with consent.allowing("moves"):
        check("moves")
    stored_settings.record_use(Settings(game="CartPole-v1", action_mask="moves"))
    check("moves")


def test_each_class_of_ours_that_a_release_could_name_is_standard_in_one_role(project):
    for code in (code for code in migrations.MOVED_CODE.values() if ":" in code):
        roles = [is_allowed(trust.check_code, code, ORIGIN, role) for role in trust.STANDARD_PARTS]
        assert sum([*roles, is_allowed(check_stored_game, Settings(game=code), ORIGIN)]) == 1, code


def test_records_without_a_role_count_for_the_very_call_that_they_hold(project, fresh):
    (folder := fresh() / "sparring/trusted").mkdir(parents=True)
    make, zero = f"{project}/g.py:make", f"{project}/g.py:zero"
    for line in (make, f"{make}(bot='a/b')", zero):
        (folder / hashlib.sha256(line.encode()).hexdigest()).write_text(f"{line}\n")
    assert is_allowed(trust.check_code, make, ORIGIN, "game", {"bot": "a/b"})
    assert is_allowed(trust.check_code, zero, ORIGIN, "opponent")
    assert not is_allowed(trust.check_code, make, ORIGIN, "game", {"bot": "other"})
    assert not is_allowed(trust.check_code, make, ORIGIN, "opponent")
    assert not is_allowed(trust.check_code, zero, ORIGIN, "game", {})


def test_a_use_counts_in_this_process_even_if_it_cannot_be_written(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "g.py"))
    monkeypatch.setattr(trust, "_unwritten", set())
    trust.record_code_use("opponent", "g.py:zero")
    assert is_allowed(trust.check_code, "g.py:zero", ORIGIN, "opponent")


@pytest.mark.slow
def test_the_users_own_runs_need_no_flag_from_any_folder(project, tmp_path, monkeypatch):
    unused = {"validation_opponents": "tests.support:always_1"}  # There is no evaluator.
    tiny("runs/a", network="g.py:network", **OWN, **unused)
    record("runs/a", "data", episodes=4)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    run = project / "runs/a"
    assert sparring.test(run)["passes"] == 2
    assert sparring.train(resume=run, steps=40)["steps"] >= 40
    assert sparring.train(run / "settings.yaml", out="again")["steps"] >= 40
    assert clone(project / "data", steps=8, hidden=4)["steps"] >= 8
    assert sparring.load_agent(run).seat == "guesser"


@pytest.mark.slow
def test_an_agent_needs_no_game(run, caplog):
    Path("g.py").unlink()
    game = Guess()
    seen = game.reset(seed=0)[0]["guesser"]
    action = sparring.load_agent(run, greedy=True).act(seen)
    assert action in game.action_space("guesser") and not caplog.messages

    forge(run, spaces=None)  # as the first release stored it
    assert sparring.load_agent(run, greedy=True).act(seen) == action
    assert "count from 0" in caplog.text


def test_trust_for_everything_is_refused(tmp_path):
    with pytest.raises(InputError, match="trust=True names nothing"):
        sparring.load_agent(tmp_path, trust=True)
