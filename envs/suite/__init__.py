"""Small games whose best returns, with and without history, are known."""

# Each is the class of that name in the module of that name.
NAMES = (
    "naming",
    "gifts",
    "dilemma",
    "doors",
    "routine",
    "auction",
    "penalties",
    "market",
    "barter",
    "tells",
    "catch",
)
