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
    bonus_steps: 26M  # From here on, as measured: the preset is tuned for the mean encoder.
    games_per_shard: 128
    final_learning_rate: 3e-4
    final_entropy_weight: 0.03
    barrier_weight: 0
