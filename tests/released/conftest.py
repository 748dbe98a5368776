import shutil

import pytest

from tests.released.using import RELEASES, last_scrapes, read_json


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with last_scrapes():
        yield


@pytest.fixture
def expected(release, tmp_path):
    """What the release found. Its files are copied to the working directory."""
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    return read_json("expected.json")
