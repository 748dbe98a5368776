# What each part of the method adds, on the suite and on Kuhn poker, with equal batches.
# The runs are short, so that a part shows even if it only speeds up learning.
seeds: 3
settings: {steps: 200k, evaluators: 0}
test: {test_pass: 10}  # 1,000 trials; smaller pools take more passes.
marks: [best without history, Bayesian player]
games:
  suite/naming: {history_size: 16}
  suite/gifts: {history_size: 20, test: {test_pass: 250}}
  suite/dilemma: {history_size: 8}
  suite/doors: {history_size: 8, test: {test_pass: 100}}
  suite/vault: {history_size: 8, test: {test_pass: 100}}
  suite/routine: {history_size: 5}
  suite/auction: {history_size: 12}
  suite/penalties: {history_size: 60}
  suite/market: {history_size: 6}
  suite/barter: {history_size: 10}
  suite/tells: {history_size: 5}
  suite/catch: {history_size: 10}
  suite/ultimatum: {history_size: 12}
  suite/advisers: {history_size: 24}
  suite/hideout: {history_size: 6, test: {test_pass: 91}}
  kuhn:  # Without its preset, which is PACE's method already.
    game: sparring.envs.games.kuhn.game:Kuhn
    history_size: 100
    steps: 2M
    marks: [0.0214, 0.0558]  # the same two, which only the built-in game knows by name
    test: {test_pass: 500}
methods:
  ours: {}
  no barrier: {barrier_weight: 0}
  no surprise: {surprise_weight: 0}
  no prediction: {prediction_weight: 0}  # and so no surprise either
  pace: {baseline: pace}
  no history: {baseline: no-history}
