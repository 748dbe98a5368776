# The games in examples/ that have a goal. `python -m benchmarks.games` adds their yardsticks.
games:
  leduc: {file: ../examples/leduc.yaml, test: {test_pass: 100k}}
  simple_spread: {file: ../examples/simple_spread.yaml}
  speaker_listener: {file: ../examples/speaker_listener.yaml, test: {test_pass: 5000}}
  tictactoe: {file: ../examples/tictactoe.yaml}
  connect_four: {file: ../examples/connect_four.yaml}
  rps_rock: {file: ../examples/rps_rock.yaml}
  rps: {file: ../examples/rps.yaml}
  cartpole: {file: ../examples/cartpole.yaml}
  taxi: {file: ../examples/taxi.yaml, test: {test_pass: 5000}}
  frozen_lake: {file: ../examples/frozen_lake.yaml, test: {test_pass: 5000}}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 1000, seed: 1000}  # Not the training's seed.
