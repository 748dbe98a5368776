"""Reading datasets: layouts, bad rows, RLlib's files and stored versions."""

import base64
import gzip
import importlib
import json
import random
import sys

import msgspec
import numpy as np
import pytest

from sparring import estimate
from sparring.protocols.errors import InputError
from tests.learner.offline.logs import (
    FIXTURES,
    episode_returns,
    lively_run,
    point_estimates,
    read,
    two_step_rows,
    without,
    write,
)
from tests.support import command

ROWS = two_step_rows()
EXACT = pytest.approx(dict.fromkeys(["is", "pdis", "wis", "wpdis", "fqe", "dr"], 0.9), abs=0.01)
FORMATS = pytest.mark.parametrize("suffix", ["jsonl", "parquet"])


def changed(index, **values):
    return [row | values if i == index else row for i, row in enumerate(ROWS)]


def instead_of_prob(**values):
    return [row | values for row in without(ROWS, "action_prob")]


LAYOUTS = {
    "plain": ROWS,
    "shuffled": random.Random(0).sample(ROWS, len(ROWS)),
    "interleaved without t": without(ROWS[::2] + ROWS[1::2], "t"),
    "without ids": without(ROWS, "eps_id", "t"),
    "ids used again": [row | {"eps_id": i // 2 % 3} for i, row in enumerate(ROWS)],
    "log-probabilities": instead_of_prob(action_logp=np.log(0.5)),
    "logits": instead_of_prob(action_dist_inputs=[3.0, 3.0]),
    "old spellings": [
        row | {"dones": row["t"] == 1, "prev_actions": 0, "infos": {"a": 1}, "agent_index": 0}
        for row in without(ROWS, "terminateds", "truncateds")
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_answer_across_shards(tmp_path, two_step_run, layout, suffix):
    rows = LAYOUTS[layout]
    for number, start in enumerate(range(0, len(rows), 5)):
        write(tmp_path / f"part-{8 + number}.{suffix}", rows[start : start + 5])
    result = estimate(two_step_run, tmp_path, batch_size=3, estimators=["pdis", "wis", "fqe"])
    assert list(point_estimates(result).values()) == pytest.approx([0.9] * 3, abs=0.01)
    assert (result["steps"], result["episodes"]) == (16, 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_lines_as_windows_saves_them(tmp_path, two_step_run, encoding):
    text = "\r\n\r\n".join(json.dumps(row) for row in two_step_rows(400))
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert point_estimates(estimate(two_step_run, tmp_path)) == EXACT


def test_one_json_array_is_read_with_its_line_numbers(tmp_path, two_step_run):
    path = tmp_path / "log.json"
    path.write_text("# exported\n" + json.dumps(two_step_rows(400)))
    assert point_estimates(estimate(two_step_run, path)) == EXACT
    path.write_text("[\n" + ",\n".join(map(json.dumps, ROWS)))
    with pytest.raises(InputError, match=r"line 17: .*cut off"):
        estimate(two_step_run, path)


def test_a_batch_on_each_line(tmp_path, two_step_run):
    rows = two_step_rows(400)
    batch = {name: [row[name] for row in rows] for name in rows[0]} | {"type": "SampleBatch"}
    assert point_estimates(estimate(two_step_run, write(tmp_path / "old.json", [batch]))) == EXACT


BAD_ROWS = {
    "probability of 0": changed(5, action_prob=0.0),
    "probability above 1": changed(5, action_prob=1.5),
    "action_prob is NaN": changed(5, action_prob=np.nan),
    "rewards is NaN": changed(5, rewards=np.nan),
    "rewards is missing": changed(5, rewards=None),
    r"obs is \[NaN\]": changed(5, obs=[np.nan]),
    r"obs is \[1, 2\], which does not fit Box": changed(5, obs=[1, 2]),
    "actions is 2, which does not fit Discrete": changed(5, actions=2),
    "action_mask forbids": [r | {"action_mask": [i != 5, i != 5]} for i, r in enumerate(ROWS)],
    "unfinished": changed(5, terminateds=False),
    "t is 2 where 1 is due": changed(5, t=2),
    "no behaviour probability.*fqe and the loss still work": changed(5, action_prob=None),
    "newer than we know": [row | {"format_version": 2 + (i == 5)} for i, row in enumerate(ROWS)],
    "damaged": [row | {"format_version": 2 - (i == 5) / 2} for i, row in enumerate(ROWS)],
}


@FORMATS
@pytest.mark.parametrize("cause", BAD_ROWS)
def test_bad_input_names_file_row_and_cause(tmp_path, two_step_run, cause, suffix):
    where = "line 6" if suffix == "jsonl" else "row 5"
    with pytest.raises(InputError, match=f"bad.{suffix}, {where}: .*{cause}"):
        estimate(two_step_run, write(tmp_path / f"bad.{suffix}", BAD_ROWS[cause]))


@FORMATS
def test_a_cut_off_shard_is_named(tmp_path, two_step_run, capfd, suffix):
    write(tmp_path / f"a.{suffix}", ROWS)
    cut = write(tmp_path / f"b.{suffix}", ROWS)
    cut.write_bytes(cut.read_bytes()[:-20])
    status, out, error = command(capfd, "estimate", two_step_run, tmp_path)
    assert (status, out) == (2, "")
    assert str(cut) in error and "cut off" in error and "Traceback" not in error


def test_no_data_is_refused(tmp_path, two_step_run):
    with pytest.raises(InputError, match="is empty"):
        estimate(two_step_run, tmp_path)
    with pytest.raises(InputError, match="holds no episode"):
        estimate(two_step_run, write(tmp_path / "none.jsonl", []))


def test_pickles_are_refused_with_the_remedy(tmp_path, two_step_run):
    packed = base64.b64encode(b"\x04\x22\x4d\x18 an lz4 frame").decode()
    steps = write(tmp_path / "steps.parquet", [row | {"obs": packed} for row in ROWS])
    objects = {b"nd": True, b"type": [["", "|O"]], b"kind": b"O", b"shape": [1], b"data": b"\x80"}
    item = msgspec.msgpack.encode({"observations": {"data": objects, "lookback": 0}})
    for path in (steps, write(tmp_path / "episodes.parquet", [{"item": item}])):
        with pytest.raises(InputError, match=r"row 0: .*pickled.*output_compress_columns=\[\]"):
            estimate(two_step_run, path)


def test_unfinished_episodes_are_left_out_only_on_request_and_counted(tmp_path, two_step_run):
    result = estimate(two_step_run, write(tmp_path / "a.jsonl", ROWS[:-1]), skip_unfinished=True)
    assert result["episodes"] == 7
    assert any("Left out 1 rows" in text and "line 15" in text for text in result["warnings"])


def test_a_gap_in_a_trial_is_refused(tmp_path):
    rows = [row | {"trial": 0, "trial_episode": i // 2} for i, row in enumerate(ROWS)]
    path = write(tmp_path / "a.jsonl", rows[:2] + rows[4:])
    with pytest.raises(InputError, match="an episode of this trial is missing"):
        read(path, "benchmarks.offline:Delayed", history_size=4)


def test_trials_without_numbers_go_in_the_order_of_the_file(tmp_path):
    rows = [row | {"trial": "ab"[i // 2 % 2], "rewards": i} for i, row in enumerate(ROWS)]
    path = write(tmp_path / "a.jsonl", rows)
    steps = read(path, "benchmarks.offline:Delayed", history_size=3, batch_size=4)
    histories = np.split(steps.reward, np.flatnonzero(steps.first)[1:])
    assert sorted(map(list, histories)) == [
        [0, 1, 4, 5, 8, 9],
        [2, 3, 6, 7, 10, 11],
        [12, 13],
        [14, 15],
    ]


def test_reals_in_the_games_units_take_their_density_along(tmp_path):
    row = {"obs": 1, "actions": [7.5], "action_prob": 0.1, "rewards": 0, "dones": True}
    steps = read(write(tmp_path / "a.jsonl", [row]), "tests.games:Target")
    assert steps.obs.tolist() == [[0, 1]]
    assert steps.action.tolist() == [[0.5]]  # The space is 0 to 10.
    assert np.exp(steps.behaviour_log_prob) == pytest.approx([0.5])


def test_rllibs_own_files_in_both_layouts(tmp_path):
    names = ("rllib-episodes", "rllib-steps.parquet")
    for name in names:
        assert sorted(episode_returns(read(FIXTURES / name, "CartPole-v1"))) == [
            12,
            17,
            20,
            22,
            24,
            38,
        ]
    run = lively_run(tmp_path, game="CartPole-v1")
    first, second = (estimate(run, FIXTURES / name, estimators=["wpdis"]) for name in names)
    assert point_estimates(first) == pytest.approx(point_estimates(second))


def test_version_1_keeps_opening():
    steps = read(FIXTURES / "version-1", "kuhn", history_size=3)
    assert (len(steps), steps.first.sum(), steps.last.sum()) == (37, 10, 30)
    assert steps.reward.sum() == -4
    assert np.exp(steps.behaviour_log_prob) == pytest.approx(0.5)
    assert steps.new_obs[steps.last].any(1).all()


def test_a_missing_pyarrow_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pip install '\.\[offline\]'"):
        importlib.reload(importlib.import_module("sparring.learner.offline.datasets"))
