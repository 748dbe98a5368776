"""Small games whose best returns, with and without history, are known."""

# Written after the method's defaults were fixed, to show whether it generalises.
LATER = ("ultimatum", "advisers", "hideout")

# Each is the class of that name in the module of that name.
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
    *LATER,
)
