"""Overcooked (Carroll et al., 2019): two cooks make and serve onion soup in a tight kitchen."""

# `#` counter, `P` pot, `O` onions, `D` dishes, `S` serving hatch, `.` floor, `1` and `2` the cooks
LAYOUTS = {
    "cramped_room": (
        "##P##",
        "O..2O",
        "#1..#",
        "#D#S#",
    ),
    "asymmetric_advantages": (
        "#########",
        "O.#S#O#.S",
        "#...P.1.#",
        "#2..P...#",
        "###D#D###",
    ),
    "coordination_ring": (
        "###P#",
        "#.1.P",
        "D2#.#",
        "O...#",
        "#OS##",
    ),
    "forced_coordination": (
        "###P#",
        "O.#1P",
        "O2#.#",
        "D.#.#",
        "###S#",
    ),
    "counter_circuit": (
        "###PP###",
        "#..2...#",
        "D.####.S",
        "#..1...#",
        "###OO###",
    ),
}
