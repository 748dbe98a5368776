# The kitchen, tested on recipes that no training partner wanted.
games:
  kitchen: {split: unseen, figure: success_rate}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 200}
methods:
  ours: {}
  # Its training has every recipe.
  relabelled:
    opponents: "kitchen:relabelled"
    encoder: multiscale
    steps: 26M
    games_per_shard: 128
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
    bonus_steps: 26M
    warm_up_steps: 577778
