# The first player, against a random opponent.
game: classic/connect_four-v3
seat: player_0
opponents: random
steps: 200k
greedy: true
