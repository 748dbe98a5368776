# The kitchen and predator-prey with their presets, on the test pools.
games:
  kitchen: {figure: success_rate}
  predator-prey: {}
seeds: 3
settings: {evaluators: 0}
test: {test_pass: 200}
methods:
  ours: {}
  no history: {baseline: no-history}
  # These two test the runs of ours: five episodes with one opponent, then five with another.
  switch:
    test: &switch {history_size: 10, opponent_switch_schedule: [5, 5]}
  switch, clearing:
    test: {<<: *switch, reward_drop_ratio: 0.8}
