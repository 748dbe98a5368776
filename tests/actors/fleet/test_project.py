import pytest

from sparring.actors.fleet import project
from sparring.actors.fleet.project import describe_project


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """Makes files of ten bytes, and gives those that would travel, and the notices."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")

    def send(files, named=(), travels=True):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("0123456789")
        heard = []
        paths = [tmp_path / name for name in named]
        described = describe_project(paths, travels=travels, announce=heard.append)
        return {str(path.relative_to(tmp_path)) for path in described.files}, heard

    return send


def test_code_and_its_data_travel_but_no_runs_secrets_or_environments(sent):
    wanted = {
        "here/game.py",
        "here/games/grid/maze.py",
        "here/pack/__init__.py",
        "here/pack/map.txt",
        "bots/bot.py",
        "bots/openings.json",
        "bots/search/tree.py",
    }
    unwanted = {
        "here/notes.txt",
        "here/runs/first/metrics.jsonl",
        "here/env/pyvenv.cfg",
        "here/env/site.py",
        "bots/.env",
        "unrelated/code.py",
    }
    assert sent(wanted | unwanted, named=["bots/bot.py"]) == (wanted, [])


def test_a_link_to_a_parent_is_not_followed(sent, tmp_path):
    (tmp_path / "here" / "again").symlink_to(tmp_path / "here")
    assert sent({"here/game.py"}) == ({"here/game.py"}, [])


def test_named_files_come_first_and_the_rest_is_not_left_out_silently(sent, monkeypatch):
    monkeypatch.setattr(project, "MAX_BYTES", 15)
    files, (notice,) = sent({"here/a.py", "here/z.py"}, named=["here/z.py"])
    assert files == {"here/z.py"}
    assert "a.py" in notice


def test_nothing_is_read_for_a_private_instance(sent):
    assert sent({"here/game.py"}, travels=False) == (set(), [])
