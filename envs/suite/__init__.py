"""Small games whose best returns, with and without history, are known."""

# Written after the method's defaults were fixed, to show whether it generalises.
HELD_OUT = ("ultimatum", "advisers", "hideout")

# The game `suite/name` is the class `Name` in the module `name`.
NAMES = (
    "naming",
    "gifts",
    "dilemma",
    "doors",
    "vault",
    "routine",
    "auction",
    "penalties",
    "market",
    "barter",
    "tells",
    "catch",
    *HELD_OUT,
)
