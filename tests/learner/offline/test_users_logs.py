"""Logs as people keep them: each is read rightly, or its file or column is named."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gymnasium import spaces

from sparring import estimate
from sparring.envs.catalogue import load_game
from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.offline.datasets.dataset import Dataset
from sparring.learner.offline.datasets.steps import Steps
from sparring.protocols.errors import InputError
from tests.learner.offline.logs import TWO_STEPS, episode_returns, point_estimates, without, write

FORMATS = pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
RETURNS = [0.5, 2.5, 4.5, 6.5]


def rows_of(ended="terminateds", cut="truncateds", first=0):
    """Four episodes of two steps and no ids. The first and the third are cut short."""
    return [
        {"obs": [t], "actions": t, "rewards": 0.25 + e, ended: t == 1 and e % 2 == 1}
        | {cut: t == 1 and e % 2 == 0}
        for e in range(first, first + 4)
        for t in range(2)
    ]


ROWS, OLDER = rows_of(), rows_of(first=4)


def read(source, game=None, seats=None):
    """Each seat's steps, and all warnings as one text."""
    game = game or load_game(TWO_STEPS["game"], TWO_STEPS["game_args"], None)
    dataset = Dataset(source, game, dict.fromkeys(seats or game.spec.seat_names, 1))
    found = {}
    for seat, steps in dataset:
        found.setdefault(seat, []).append(steps)
    return {seat: Steps.join(parts) for seat, parts in found.items()}, " ".join(
        dataset.warnings.values()
    )


def returns_and_warnings(source):
    seats, warnings = read(source)
    [steps] = seats.values()
    return episode_returns(steps).tolist(), warnings


def renamed(rows, **names):
    return [{names.get(key, key): value for key, value in row.items()} for row in rows]


@FORMATS
@pytest.mark.parametrize(
    "endings",
    [
        ("terminations", "truncations"),
        ("terminations", "timeouts"),
        ("terminated", "truncations"),
        ("terminals", "timeouts"),
        ("termination", "truncation"),
        ("Terminal", "timeout"),
        ("done", "TimeLimit.truncated"),
        ("isTerminated", "Is Truncated"),
        ("terminated", "terminals"),
    ],
)
def test_the_usual_names_of_endings(tmp_path, endings, suffix):
    assert returns_and_warnings(write(tmp_path / f"a.{suffix}", rows_of(*endings))) == (RETURNS, "")


@FORMATS
@pytest.mark.parametrize("name", ["game_over", "episode_end", "time_up", "is_last", "next_done"])
def test_another_ending_is_never_passed_over(tmp_path, name, suffix):
    rows, path = rows_of(cut=name), tmp_path / f"a.{suffix}"
    with pytest.raises(InputError, match=f"{name} looks like an episode's end"):
        read(write(path, rows))
    with pytest.raises(InputError, match=f"unfinished.*{name} looks like"):
        read(write(path, [row | {"eps_id": i // 2} for i, row in enumerate(rows)]))
    with pytest.raises(InputError, match=f"terminateds.*If {name} does"):
        read(write(path, without(rows, "terminateds")))
    assert (
        name in returns_and_warnings(write(path, [row | {"truncateds": False} for row in rows]))[1]
    )


def test_a_start_after_no_end_is_refused(tmp_path):
    rows = [row | {"episode_starts": row["obs"] == [0]} for row in ROWS]
    assert returns_and_warnings(write(tmp_path / "a.jsonl", rows)) == (RETURNS, "")
    with pytest.raises(InputError, match="line 2: episode_starts looks like"):
        read(write(tmp_path / "a.jsonl", without(rows, "truncateds")))


@FORMATS
def test_columns_that_only_sound_like_endings_or_seats_are_left_alone(tmp_path, suffix):
    others = {"last_action": 1, "timeout": 30, "end": "noon", "not_done": 1, "player": "kim"}
    rows = [row | others | {"side": "ab"[i % 2]} for i, row in enumerate(ROWS)]
    assert returns_and_warnings(write(tmp_path / f"a.{suffix}", rows)) == (RETURNS, "")


def test_an_episode_longer_than_the_game_allows_is_pointed_out(tmp_path):
    game = load_game(TWO_STEPS["game"], TWO_STEPS["game_args"], 2)
    assert read(write(tmp_path / "a.jsonl", ROWS), game)[1] == ""
    warnings = read(write(tmp_path / "a.jsonl", without(ROWS, "truncateds")), game)[1]
    assert "line 3: the episode goes on beyond the game's 2 steps" in warnings


@FORMATS
def test_a_vector_envs_games_are_not_taken_for_one(tmp_path, suffix):
    ticks = [
        row | {"env_id": k} for pair in zip(ROWS, OLDER, strict=True) for k, row in enumerate(pair)
    ]
    with pytest.raises(InputError, match=r"env_id is 1, .* Add eps_id"):
        read(write(tmp_path / f"a.{suffix}", ticks))
    apart = sorted(ticks, key=lambda row: row["env_id"])
    counted = [row | {"episode": i // 4} for i, row in enumerate(ticks)]
    for rows in (apart, counted):
        found, warnings = returns_and_warnings(write(tmp_path / f"a.{suffix}", rows))
        assert (sorted(found), warnings) == ([0.5 + 2 * e for e in range(8)], "")


def test_d4rls_columns(tmp_path):
    rows = renamed(rows_of("terminals", "timeouts"), obs="observations")
    path = write(tmp_path / "a.parquet", [row | {"infos/action_log_probs": -0.5} for row in rows])
    [steps] = read(path)[0].values()
    assert (episode_returns(steps).tolist(), set(steps.behaviour_log_prob)) == (RETURNS, {-0.5})


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_minaris_episodes_in_rows(tmp_path, suffix):
    episodes = [
        {"id": e, "observations": [[0], [1], [1]], "actions": [0, 1], "rewards": [0.25 + e] * 2}
        | {"terminations": [False, e > 1], "truncations": [False, e <= 1], "infos": {"x": [1] * 3}}
        for e in range(4)
    ]
    path = write(tmp_path / f"a.{suffix}", episodes)
    assert returns_and_warnings(path) == (RETURNS, "")
    with pytest.raises(
        InputError, match=r"but must be true|does not fit|no number"
    ):  # one tick of two seats
        read(write(path, [row | {"observations": [[0], [1]]} for row in episodes]))


def rows_with_seats(column, names):
    row = {"obs": 2, "actions": 0, "dones": True}
    return [row | {"rewards": k, column: name} for k, name in enumerate(names)] * 3


@FORMATS
@pytest.mark.parametrize("column", ["agent_id", "player", "Player ID", "seat", "agent_name"])
@pytest.mark.parametrize("by_number", [False, True])
def test_the_usual_names_of_seats(tmp_path, column, by_number, suffix):
    game = load_game("tests.games:Guess", {}, None)
    names = game.spec.seat_names
    seats, warnings = read(
        write(tmp_path / f"a.{suffix}", rows_with_seats(column, (0, 1) if by_number else names)),
        game,
    )
    assert [episode_returns(seats[name]).tolist() for name in names] == [[0] * 3, [1] * 3]
    assert not warnings


def test_seats_are_never_guessed(tmp_path):
    game, path = load_game("tests.games:Guess", {}, None), tmp_path / "a.jsonl"
    with pytest.raises(InputError, match=r"player is 2, no seat.*agent_id"):
        read(write(path, rows_with_seats("player", (1, 2))), game)
    with pytest.raises(InputError, match=r"agent_id.*role does not.*--seat"):
        read(write(path, rows_with_seats("role", "XO")), game)
    seats, warnings = read(
        write(path, rows_with_seats("player", ["kim", "lee"])), game, ["guesser"]
    )
    assert (
        len(seats["guesser"]) == 6 and "player does not, so all rows count as guesser's" in warnings
    )
    assert "no column agent_id" in read(write(path, rows_with_seats("colour", "XO")), game)[1]


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_compressed_files(tmp_path, compression, suffix):
    content = COMPRESSORS[compression](write(tmp_path / f"a.{suffix}", ROWS).read_bytes())
    (path := tmp_path / f"b.{suffix}.{compression}").write_bytes(content)
    assert returns_and_warnings(tmp_path) == (RETURNS * 2, "")
    path.write_bytes(content[:-9])
    with pytest.raises(InputError, match=f"{path.name}.*cut off"):
        read(tmp_path)


@pytest.mark.parametrize("older", [("10", "2"), ("2031-01-31", "2031-02-01")])
def test_a_rotated_log_is_read_from_its_oldest_part(tmp_path, older):
    for ending, rows in zip((*older, ""), (ROWS[:3], ROWS[3:5], ROWS[5:]), strict=True):
        write(tmp_path / "new.jsonl", rows).rename(tmp_path / f"log.jsonl.{ending}".rstrip("."))
    found, warnings = returns_and_warnings(tmp_path)
    assert found == RETURNS and "go on with the episode" in warnings


def test_links_are_followed_and_no_file_counts_twice(tmp_path):
    folder = write(tmp_path / "logs" / "b.jsonl", ROWS).parent
    write(tmp_path / "archive" / "b.jsonl", OLDER)
    (folder / "last-week").symlink_to("../archive")
    (folder / "circle").symlink_to(".")
    (folder / "a.jsonl").symlink_to("b.jsonl")
    found, warnings = returns_and_warnings(folder)
    assert (len(found), found[:4]) == (8, RETURNS)
    assert "a.jsonl (the same file as b.jsonl)" in warnings


def test_every_file_that_is_not_read_is_named(tmp_path):
    write(tmp_path / "log.jsonl", ROWS)
    unread = ["log.csv", "log.jsonl.bak", "_old/log.jsonl", ".kept.jsonl", "main_data.hdf5"]
    for name in [*unread, "_SUCCESS", ".DS_Store"]:
        write(tmp_path / name, ROWS)
    write(tmp_path / "monitor.csv", [{"episode": 0, "reward": 1}])
    (tmp_path / "gone").symlink_to("nowhere")
    found, warnings = returns_and_warnings(tmp_path)
    assert found == RETURNS
    assert all(name in warnings for name in [*unread, "monitor.csv", "gone"])
    assert "_SUCCESS" not in warnings and "DS_Store" not in warnings


def test_a_folder_without_logs_says_what_it_holds(tmp_path):
    (tmp_path / "main_data.hdf5").write_bytes(b"\x89HDF")
    with pytest.raises(InputError, match=r"Not read: main_data\.hdf5"):
        read(tmp_path)
    write(tmp_path / "metadata.json", [{"total_steps": 9}])
    with pytest.raises(InputError, match=r"Not read: main_data\.hdf5.*metadata\.json"):
        read(tmp_path)
    with pytest.raises(InputError, match=r"a\.csv \(columns obs, actions and rewards are needed"):
        read(write(tmp_path / "a.csv", without(ROWS, "obs")))


def test_an_estimate_from_csv_carries_the_folders_warnings(tmp_path, two_step_run):
    rows = [
        {"obs": t, "action": e >> t & 1, "action_prob": 0.5, "reward": t * e % 2, "done": t}
        for e in range(4)
        for t in range(2)
    ]
    write(tmp_path / "a.csv", rows)
    write(tmp_path / "b.txt", rows)
    result = estimate(two_step_run, tmp_path, estimators=["is"])
    assert point_estimates(result) == pytest.approx({"is": 0.9})
    assert "b.txt" in result["warnings"][0]


HEADER = "obs,actions,rewards,dones\n"
SPREADSHEETS = {
    "European": "Obs;Action;Reward;Done\r\n0;0;0,25;FALSE\r\n1;1;0,25;TRUE\r\n",
    "tabs": "obs\tactions\trewards\tdones\n0\t0\t.25\tno\n1\t1\t+0.25\tyes\n",
    "titled": f"My log,,,\n\n{HEADER}0,0,0.25,0\n,,,\n# a pause\n1,1,0.25,1",
    "pandas' index": f",{HEADER}0,[0],0.0,0.25,False\n1,[1],1.0,2.5e-1,True\n",
    "joined": f"{HEADER}0,0,0.25,0\ndones,rewards,actions,obs\n1,0.25,1,1\n",
    "spaced": 'obs, actions, rewards, dones,\n "0" , 0, 0.25, 0,\n1, 1, 0.25, 1\n',
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", SPREADSHEETS)
def test_csv_as_it_is_saved(tmp_path, form, encoding):
    (tmp_path / "a.csv").write_bytes(SPREADSHEETS[form].encode(encoding))
    seats, warnings = read(tmp_path)
    [steps] = seats.values()
    found = steps.obs.ravel().tolist(), steps.action.ravel().tolist(), steps.reward.tolist()
    assert (found, warnings) == (([0, 1], [0, 1], [0.25, 0.25]), "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}0,0,0,25,1\n", "line 2: there are 5 cells under 4 names"),
        (f"title\n{HEADER}0,0,0,1\n0,0", "line 4: there are 2 cells.*cut off"),
        (
            "obs;actions;rewards;dones\n0;0;1,250;1\n",
            "line 2: 1,250 may have decimals or thousands",
        ),
        ("obs;actions;rewards;dones\n0;0;0,5;1\n0;0;2.000;1\n", "line 3: 2.000 may have"),
        (f"{HEADER}0,0,(1.5),1\n", r"line 2: rewards is '\(1.5\)'"),
        ("obs,actions,rewards,dones,rewards\n0,0,0,1,5\n", "two columns rewards"),
        (f"{HEADER}0,0,,1\n", "line 2: rewards is missing"),
        (f"{HEADER}[0 ... 1],0,0,1\n", "line 2: obs is"),
        (f"{HEADER}(print(1)),0,0,1\n", "line 2: obs is"),
    ],
)
def test_doubtful_csv_is_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_a_file_with_decimal_commas_has_them_before_three_digits_too(tmp_path):
    (tmp_path / "a.csv").write_text("obs;actions;rewards;dones\n0;0;−1,125;1\n0;0;0,5;1\n")
    assert returns_and_warnings(tmp_path) == ([-1.125, 0.5], "")


def read_observations(path, space):
    """The policy's rows for a log of a game with this observation space."""
    game = load_game("CartPole-v1", {}, None)
    game.codec = lambda seat: SeatCodec(seat, space, spaces.Discrete(2))
    [steps] = read(path, game)[0].values()
    return steps.obs.tolist()


VECTOR = np.array([0.5, -2, 1e-9, 3], np.float32)
STEP = {"actions": 0, "rewards": 0, "dones": True}


@pytest.mark.parametrize(
    ("value", "space"),
    [
        (VECTOR, spaces.Box(-9, 9, (4,))),
        (list(VECTOR), spaces.Box(-9, 9, (4,))),
        (tuple(VECTOR.tolist()), spaces.Box(-9, 9, (4,))),
        (VECTOR.reshape(2, 2), spaces.Box(-9, 9, (2, 2))),
        (
            {"a": VECTOR[:2], "b": VECTOR[2:]},
            spaces.Dict(dict.fromkeys("ab", spaces.Box(-9, 9, (2,)))),
        ),
    ],
)
def test_vectors_as_pandas_prints_them_in_a_cell(tmp_path, value, space):
    pd.DataFrame([STEP | {"obs": value}]).to_csv(tmp_path / "a.csv")
    assert read_observations(tmp_path, space) == [pytest.approx(VECTOR, rel=1e-6, abs=0)]


@FORMATS
@pytest.mark.parametrize(("name", "first"), [("obs_{}", 0), ("observation[{}]", 0), ("Obs{}", 1)])
def test_a_vector_in_numbered_columns(tmp_path, name, first, suffix):
    row = dict(sorted((name.format(first + k), k) for k in range(12))) | STEP
    space, path = spaces.Box(0, 20, (12,)), tmp_path / f"a.{suffix}"
    assert read_observations(write(path, [row]), space) == [list(range(12))]
    with pytest.raises(InputError, match="obs"):
        read_observations(write(path, without([row], name.format(5))), space)
