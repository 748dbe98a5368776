import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.learner.config.names import short_names

LAST = "checkpoints/update-00000009.ckpt"


@pytest.mark.parametrize(
    "names",
    [
        {"/a/pool/seed5-stage1.ckpt~0.5 (we are left)": "seed5-stage1~0.5 (we are left)"},
        {"/a/one/seed5.ckpt": "one/seed5", "/a/two/seed5.ckpt": "two/seed5", "random": "random"},
        {f"/a/lr=0.1/{LAST}": "lr=0.1", f"/my runs/b/{LAST}~0": "b~0"},
        {f"/r/{LAST}": "r/update-00000009", "/r/checkpoints/best.ckpt": "r/best"},
        {"/a/bots.py:Bot(p=0.3)": "Bot(p=0.3)", "my.bots:bold": "bold"},
        {"/a/x.py:act": "x.py:act", "/a/y.py:act": "y.py:act"},
        {f"left=/a/b/{LAST}+right=/a/c.py:f": "left=b+right=f", "runs/d/~0": "d~0"},
        {"kuhn:0.25,0.67": "kuhn:0.25,0.67", "self~0.5": "self~0.5"},
        {"<python-3fa2b1c8>:make": "make", "/r/a:best": "a:best", "b.py:B(at=x/y)": "B(at=x/y)"},
        {"classic/chess_v6:odd": "classic/chess_v6:odd"},
        {"/a/r/best.ckpt": "r/best"},
        {"/p/a.ckpt~1 (we are left)": "a (we are left)", "b.ckpt~1": "b", "c.ckpt~1.5": "c~1.5"},
        {"/my/game.py:Env:nearest": "Env:nearest"},
    ],
)
def test_a_name_keeps_what_tells_it_from_the_others(names):
    assert short_names(list(names)) == list(names.values())


PIECES = ["/", "a", "b", "checkpoints/", ".ckpt", ".py:", "=", "+", "~0", "~1", " ", "."]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), unique=True))
def test_distinct_names_stay_distinct(names):
    assert len(set(short_names(names))) == len(names)
