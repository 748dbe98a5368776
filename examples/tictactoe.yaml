# The first player, against a random opponent.
game: classic/tictactoe-v3
seat: player_1
opponents: random
steps: 150k
greedy: true
