"""Games of other APIs, behind the batched game interface.

An *env* is one instance of such a game, and an *agent* is that env's name for a seat.
"""

import os

# Standard output belongs to the command, and pygame greets it on import.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")
