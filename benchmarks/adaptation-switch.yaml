# A cook that trains on trials of ten episodes with a switch, and is tested on one after the fifth.
games:
  kitchen:
    encoder: multiscale  # A mean cannot tell which of two partners came last.
    history_size: 10
    switched_trials: 0.6
    games_per_shard: 64
    steps: 32M
    bonus_steps: 32M  # From here on, as measured: the preset is tuned for the mean encoder.
    final_learning_rate: 3e-4
    final_entropy_weight: 0.03
    barrier_weight: 0
figure: success_rate
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 200, opponent_switch_schedule: [5, 5]}
