"""The way from a benchmark's measurement to the manual's pages."""

import json
import re

import pytest

from benchmarks import figures
from benchmarks.figures import Table, over_seeds
from docs import make_tables
from docs.make_tables import MARK, PAGES, filled, format_cell


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_agrees_with_the_results_files(page):
    text = page.read_text("utf-8")
    assert text == filled(text), "Run: python -m docs.make_tables"
    assert text.count("<!-- results") == len(MARK.findall(text)), "A mark has no end."


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "FOLDER", tmp_path)
    monkeypatch.setattr(make_tables, "FOLDER", tmp_path)
    monkeypatch.setattr(figures, "_git", lambda command, *_: "abc1234" * (command == "rev-parse"))
    monkeypatch.setattr("sys.orig_argv", ["/usr/bin/python3", "-m", "benchmarks.toy", "--save"])
    return tmp_path


def test_a_later_run_replaces_only_its_own_rows(folder):
    first, second = Table("toy", "Game", [1, 2]), Table("toy", "Game", [3, 4])
    first.save("a", {"Share": over_seeds([0, 0])})
    first.save_mean("mean", ["a", "b"], "Share")
    first.save("b", {"Share": over_seeds([0.1, 0.7]), "Seconds": 1200})
    assert list(json.loads((folder / "toy.json").read_text())["rows"]) == ["a", "b"]
    second.save("a", {"Share": over_seeds([0.2, 1.0])})
    second.save_mean("mean", ["a", "b"], "Share")
    lines = filled("<!-- results: toy -->stale<!-- end -->").splitlines()
    assert lines[2:7] == [
        "| Game | Share | Seconds |",
        "|---|---|---|",
        "| a | 0.6 ± 0.4 |  |",
        "| b | 0.4 ± 0.3 | 1,200 |",
        "| mean | 0.5 ± 0.2 |  |",
    ]
    for line, seeds in zip(lines[8:10], ["3, 4", "1, 2"], strict=True):
        assert re.match(
            rf"\*`python -m benchmarks.toy --save`: seeds {seeds}; commit abc1234", line
        )
    assert ">1,200<" in filled("in <!-- results: toy / b / Seconds -->7<!-- end --> s")


def test_a_run_without_a_name_stores_nothing(folder):
    Table(None, "Game", [1]).save("a", {"Share": 1})
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ({"value": 0.94049, "stderr": 0.0031}, "0.940 ± 0.003"),
        ({"value": -158.62, "stderr": 1.52}, "−158.6 ± 1.5"),
        ({"value": 500.0, "stderr": 0.0}, "500 ± 0"),
        ({"value": 0.551, "low": 0.508, "high": 0.622}, "0.55 (0.51 to 0.62)"),
        ({"value": 0.021749}, "0.0217"),
        (308123.4, "308,123"),
    ],
)
def test_a_figure_has_the_digits_that_its_error_allows(cell, text):
    assert format_cell(cell) == text
