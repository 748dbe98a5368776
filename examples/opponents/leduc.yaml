# Leduc against a pool: sparring train examples/opponents/leduc.yaml --opponents runs/leduc-pool
# Add --baseline no-history for the same training without history.
game: classic/leduc_holdem-v4
steps: 200k
history_size: 20
mixed_trials: 0.3
segment_length: 0  # whole trials
shards: 1
games_per_shard: 128  # Wide, so that each of the pool's networks gets a batch.
lag: 0
optimiser: soap
passes: 3
minibatches: 6
learning_rate: 5e-3
entropy_weight: 0.05
final_entropy_weight: 0.005
discount: 0.8
trace_decay: 0.7
history_width: 32
encoder: mean
episode_discount: 1
