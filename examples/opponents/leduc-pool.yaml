# The members' training, for:
#   sparring pool examples/opponents/leduc-pool.yaml --out runs/leduc-pool \
#       --seeds 30 --stages 1 --temperatures 0.5
# Brief self-play with strong habits gives players that fold, call or raise too much.
game: classic/leduc_holdem-v4
steps: 2k
habit_weight: 1.5
habit_unit: return
learning_rate: 1e-2
segment_length: 0
shards: 1
games_per_shard: 64
hidden: [32]
optimiser: adam
passes: 2
minibatches: 4
final_entropy_weight: none
