"""Games of other APIs, behind the batched game interface.

Each API has its module: pettingzoo, gymnasium, gymnasium_vector, rllib and openspiel. `registries`
and `sources` make an env from a name, `api_detection` picks its `Driver`, and `adapted_game` puts
them together.

An *env* is one instance of such a game, and an *agent* is that env's name for a seat. A *raw env*
is one without its wrappers.
"""

import os

# Standard output belongs to the command, and pygame prints a greeting there on import.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")
