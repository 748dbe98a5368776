"""Quick plans for the tiny games of tests.games."""

from tests.support import make_plan

# Stating what the check before a run would find skips that check, which takes half a second.
ALREADY_CHECKED = {"levels": {}, "one_copy": False}


def toy_plan(name, **settings):
    """Return a plan for the game of this name in tests.games."""
    return make_plan(game=f"tests.games:{name}", **ALREADY_CHECKED | settings)
