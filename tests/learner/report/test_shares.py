"""The report of runs that met a pool, and whose tests were normalised."""

import html
import re

import pytest

import sparring
from tests.support import TINY_KUHN, train


@pytest.mark.slow
def test_shares_and_cross_play_are_drawn_under_short_names(tmp_path, monkeypatch, no_rendering):
    monkeypatch.setattr("sparring.learner.evaluation.scales.REFERENCE_STEPS", {True: 20_000})
    small = TINY_KUHN | {"steps": 60, "hidden": 8, "history_width": 8, "actors": 0}
    recipe = {
        "seeds": 3,
        "stages": 1,
        "cross_play_passes": 2,
        "recipe": "habits",
        "history_size": 1,
    }
    pool = sparring.pool(out=tmp_path / "pool", **small | recipe)["pool"]
    runs, means = [tmp_path / "one", tmp_path / "two"], []
    for seed, run in enumerate(runs):
        train(run, opponents=pool, seed=seed, evaluators=0, **small)
        means.append(sparring.test(run, normalise=True)["normalised"]["mean"]["value"])

    report = sparring.report(runs, tmp_path, tests=False)
    assert {"shares-1", "cross-play-1"} <= {figure.stem for figure in report.figures}
    page = html.unescape(report.file.read_text())
    shares, *_ = re.findall(r"<h2>Share of the best response.*?</section>", page, re.DOTALL)
    assert f"{sum(means) / 2:.4f}".replace("-", "−") in shares
    assert "<td>seed3-stage1" in shares and "exact" in shares
    assert str(tmp_path) not in page.partition("The settings that all runs share")[0]
