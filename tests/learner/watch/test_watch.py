import io
import re

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

import sparring
from sparring.learner.cli import run_command
from sparring.learner.watch import terminal
from sparring.learner.watch.frame import Belief
from sparring.learner.watch.match import common_pattern, make_match
from sparring.learner.watch.trial import play_trial


def frames_of(run, render=False, every=1, **options):
    return list(play_trial(make_match(run, options), render=render, every=every))


@pytest.mark.slow
def test_returns_are_those_that_the_rules_give(kuhn):
    frames = frames_of(kuhn, opponents=["kuhn:1,1"], test_episodes=30)
    endings = [frame for frame in frames if frame.done]
    assert [frame.episode for frame in endings] == list(range(30))
    assert [frame.trial_return for frame in endings] == np.cumsum(
        [m.episode_return for m in endings]
    ).tolist()
    assert sum(frame.step == 0 for frame in frames) == 30
    for ending in endings:
        passive = [move == "check or fold" for move in ending.actions.values()]
        assert abs(ending.episode_return) == (1 if any(passive) else 2)


@pytest.mark.slow
def test_the_belief_names_the_training_pool_and_the_bonus_is_the_true_probability(kuhn):
    frames = frames_of(kuhn, opponent_id=1)
    for frame in frames:
        [belief] = frame.beliefs
        assert (belief.names, belief.true_index) == (["kuhn:0,0", "kuhn:1,1", "random"], 1)
        assert belief.probabilities.sum() == pytest.approx(1)
        assert frame.bonus == pytest.approx(belief.probabilities[1])
    assert len({frame.bonus for frame in frames}) > 1


def test_specs_with_one_label_are_named_by_what_they_share():
    assert common_pattern(["game:B,1,3", "game:B,5,3"]) == "game:B,*,3"


@pytest.mark.slow
def test_meeting_a_training_opponent_draws_no_warning(kuhn, caplog):
    assert frames_of(kuhn, opponents=["kuhn:1,1"])[0].beliefs[0].true_index == 1
    assert not caplog.records


@pytest.mark.slow
def test_a_stranger_has_a_belief_but_no_bonus(kuhn):
    last = frames_of(kuhn, opponents=["kuhn:0.5,0.5"])[-1]
    assert (last.bonus, last.beliefs[0].true_index) == (None, None)


@pytest.mark.slow
def test_a_run_that_had_no_bonus_shows_its_belief_alone(train, capsys):
    run = train(opponents=["kuhn:0,0", "kuhn:1,1"], bonus_weight=0)
    assert {(frame.bonus, frame.bonus_text) for frame in frames_of(run)} == {(None, "")}
    assert run_command(["watch", run]) == 0
    out = capsys.readouterr().out
    assert "belief about" in out and "bonus" not in out


def test_the_truth_is_shown_however_unlikely():
    belief = Belief("seat", ["a", "b", "c"], np.array([0.125, 0.25, 0.625]), true_index=0)
    assert belief.top_guesses(2) == [("c", 0.625, False), ("a", 0.125, True)]


@pytest.mark.slow
def test_the_seed_decides_the_trial(kuhn):
    def seen(seed):
        return [(m.observation, m.actions) for m in frames_of(kuhn, seed=seed, test_episodes=12)]

    assert seen(1) == seen(1) != seen(2)


@pytest.mark.slow
def test_a_pipe_gets_a_line_for_each_step(kuhn, capsys):
    assert run_command(["watch", kuhn]) == 0
    title, *lines = capsys.readouterr().out.splitlines()
    assert title == "kuhn: player_0 against kuhn:0,0"
    assert len(lines) == sum(frame.step > 0 for frame in frames_of(kuhn))
    assert all(re.search(r"kuhn:0,0 \d+% \(true\).*bonus 0\.\d+$", line) for line in lines)


@pytest.mark.slow
def test_the_gif_has_every_frame_and_shows_the_game(kuhn, tmp_path):
    assert run_command(["watch", kuhn, "--gif", str(tmp_path / "a.gif"), "--fps", "10"]) == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (len(frames_of(kuhn)), 100)
        image = np.array(gif.convert("RGB"))[56:356, 20:380]
    assert (image.min(2) > 250).mean() > 0.1  # the two white cards


@pytest.mark.slow
def test_a_gif_that_is_cut_short_says_so(kuhn, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sparring.learner.watch.gif.MAX_FRAMES", 3)
    assert run_command(["watch", kuhn, "--gif", str(tmp_path / "a.gif")]) == 0
    out, err = capsys.readouterr()
    assert "Wrote 3 frames" in out
    assert "--every" in err


@pytest.mark.parametrize(("width", "has_picture"), [(100, True), (50, False)])
@pytest.mark.slow
def test_the_terminal_fits_the_picture_beside_the_belief(kuhn, width, has_picture):
    console = Console(file=io.StringIO(), width=width, height=24)
    terminal.animate("[bold]title", frames_of(kuhn, render=True)[:2], 1e6, console)
    screen = console.file.getvalue()
    assert screen.startswith("[bold]title")
    assert re.search(r"kuhn:0,0 +\d+% ✓", screen)
    assert ("▀" in screen) == has_picture
    assert "…" not in screen
    assert len(screen.splitlines()) <= 24


@pytest.mark.slow
def test_a_game_without_pictures_is_shown_as_text(train, tmp_path, capsys):
    run = train(game="tests.games:Target", history_size=1)
    assert run_command(["watch", run, "--text", "--gif", str(tmp_path / "a.gif")]) == 0
    out, err = capsys.readouterr()
    assert re.search(r"step 1, over \| the agent last saw .* \| agent: [+-]\d\.\d\d \|", out)
    assert "shown as text" in err
    assert "Wrote 2 frames" in out


@pytest.mark.slow
def test_every_skips_steps_but_never_the_last(train):
    run = train(game="tests.games:Together", game_args={"max_cycles": 7}, history_size=1)
    frames = frames_of(run, every=3, greedy=True)
    assert [frame.step for frame in frames] == [0, 3, 6, 7]
    assert frames[-1].trial_return == sparring.test(run, greedy=True, test_pass=1)["reward"]


@pytest.mark.slow
def test_a_league_run_meets_itself(train):
    assert make_match(train(opponents=["league"]), {}).title.startswith(
        "kuhn: player_0 against self"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opponent", "randon"], "Did you mean random?"),
        (["--opponent", "random", "--opponent-id", "0"], "Give just one"),
        (["--play"], "Use sparring play RUN"),
        (["--opponent-id", "3"], "below 3"),
        (["--seat", "player_1"], "Add --opponent"),
        (["--fps", "nan"], "above 0"),
        (["--episodes", "0"], "above 0"),
        (["--gif", "notes.txt"], "end in .gif"),
    ],
)
@pytest.mark.slow
def test_wrong_input_gets_one_message(kuhn, capsys, arguments, message):
    assert run_command(["watch", kuhn, *arguments]) == 2
    assert message in capsys.readouterr().err
