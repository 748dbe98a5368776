# Leduc poker against a random opponent.
game: classic/leduc_holdem-v4
seat: player_0
opponents: random
steps: 200k
greedy: true
test_pass: 1000
