# Each built-in game's defaults, tuned on its training and validation pools.
kuhn:
  steps: 17M
  history_size: 100
  encoder: mean
  segment_length: 0
  mixed_trials: 0.7
  shards: 2
  games_per_shard: 400
  hidden: [32, 32]
  history_width: 32
  passes: 1
  minibatches: 30
  optimiser: soap
  learning_rate: 3e-3
  entropy_weight: 0.14  # With much less, bluffing dies out before the agent learns when it pays.
  final_entropy_weight: 0.005
  discount: 1
  episode_discount: 0.85  # Later hands are mostly noise for this one's decision.
  trace_decay: 0.5
kitchen:
  steps: 36M
  history_size: 5
  encoder: mean
  segment_length: 0
  shards: 2
  games_per_shard: 96
  hidden: [128, 64]
  passes: 1
  minibatches: 16
  optimiser: soap
  learning_rate: 3e-3
  entropy_weight: 0.1  # With much less, the cook settles for whichever food is nearest.
  final_entropy_weight: 0.01
  barrier_weight: 0.025
  novelty_weight: 0.05  # Without it, some seeds stop cooking with one of the foods for good.
  discount: 0.98
  trace_decay: 0.85
  reward_scale: 3
  bootstrap_truncated: false
  bonus_weight: 35  # A delayed bonus is too late: the agent stops looking into the lower room first.
  bonus_mode: max_diff
  bonus_steps: 18M
  warm_up_steps: 800k
  test_pass: 20
predator-prey:
  steps: 12M
  history_size: 5
roshambo:
  steps: 30M
  encoder: forecast
  recall_window: 64
  history_width: 96
  hidden: [128, 64]
  prediction_weight: 0  # The bot's next throw is all that there is to predict.
  shards: 2
  games_per_shard: 86
  segment_length: 100
  passes: 1
  minibatches: 12
  optimiser: half-soap
  learning_rate: 2e-3
  entropy_weight: 0.03
  final_entropy_weight: 0.005
  discount: 0.6
  trace_decay: 0.5
  reward_scale: 1
  identification_weight: 0.2
  opponent_action_weight: 3
  test_pass: 3
