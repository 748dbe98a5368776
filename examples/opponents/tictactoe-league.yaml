# Tic-tac-toe from the league alone. The minimax player is met only in the test.
game: classic/tictactoe-v3
opponents: [league, league~3]  # Warmer snapshots try every opening.
test_opponents: [minimax.py:play]
steps: 650k
segment_length: 0  # whole games
shards: 2
games_per_shard: 256
snapshot_every: 10
hidden: [128, 128]
learning_rate: 4e-3
entropy_weight: 0.35  # Varied play takes both sides to every corner of the game.
final_entropy_weight: 0.2
greedy: true
optimiser: adam
minibatches: 4
