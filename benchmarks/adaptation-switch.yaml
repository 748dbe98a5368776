# A cook that trains on trials of ten episodes with a switch, and is tested on one after the fifth.
games:
  kitchen:
    encoder: multiscale  # A mean cannot tell which of two partners came last.
    history_size: 10
    switched_trials: 0.6
    games_per_shard: 64
    steps: 32M
    # The preset is tuned for recall; the rest suits this encoder.
    hidden: [128, 64]
    optimiser: soap
    final_learning_rate: 3e-4
    entropy_weight: 0.1
    final_entropy_weight: 0.03
    barrier_weight: 0
    discount: 0.98
    episode_discount: 1
    trace_decay: 0.85
    identification_weight: 1
    bonus_steps: 32M
    warm_up_steps: 711111
figure: success_rate
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 200, opponent_switch_schedule: [5, 5]}
