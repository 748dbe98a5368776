"""The layers of a run's settings."""

from sparring.learner.config.resolve import CLONING_DEFAULTS, resolve


def test_files_are_also_found_beside_the_settings_file(tmp_path):
    (tmp_path / "a.py").touch()
    (file := tmp_path / "my settings.yaml").write_text(
        "opponents: ['a.py:f@3', 'x=a.py:f+y=b.py:g']"
    )
    wanted = f"{tmp_path}/a.py:f@3", f"x={tmp_path}/a.py:f+y=b.py:g"
    assert resolve(file, {}).opponents == wanted


def test_flags_beat_the_file_which_beats_the_presets(tmp_path):
    (file := tmp_path / "my settings.yaml").write_text(
        "algo: ppo\npasses: 7\nseed: 5\ngame_args: {a: 1}"
    )
    settings = resolve(file, {"seed": "6", "game_arg": ["b=2"]})
    assert (settings.seed, settings.passes, settings.lag, settings.history_size) == (6, 7, 0, 100)
    assert settings.game_args == {"a": 1, "b": 2}


def test_a_presets_schedules_shrink_with_a_short_run():
    full = resolve(None, {"game": "kitchen"})
    short = resolve(None, {"game": "kitchen", "steps": full.steps // 5})
    assert 5 * short.warm_up_steps == full.warm_up_steps
    assert 5 * short.bonus_steps == full.bonus_steps
    assert resolve(None, {"steps": 10, "warm_up_steps": 7}).warm_up_steps == 7


def test_a_preset_mixes_only_the_games_own_opponents():
    assert resolve(None, {}).mixed_trials > 0
    assert resolve(None, {"opponents": ["kuhn:train", "random"]}).mixed_trials > 0
    assert resolve(None, {"opponents": ["kuhn:train", "bots.py:Grudger"]}).mixed_trials == 0


def test_a_commands_own_defaults_give_way_to_a_preset_and_to_the_user():
    def learning_rate(**named):
        return resolve(None, named, CLONING_DEFAULTS).learning_rate

    assert learning_rate(game="CartPole-v1") == 2e-3
    assert learning_rate(game="kuhn") == 3e-3
    assert learning_rate(game="kuhn", lr=0.1) == 0.1
