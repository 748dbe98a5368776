# Learning from replay, with no setting but steps and algo.
games:
  cartpole: {game: CartPole-v1, algo: dqn, steps: 200k, test: {test_pass: 50}}
  leduc:
    {game: classic/leduc_holdem-v4, seat: player_0, opponents: random, algo: dqn, steps: 60k}
  connect-four: {file: ../examples/connect_four.yaml, algo: apex, steps: 500k, test: {test_pass: 2000}}
  two-step-qmix: &two-step
    game: ../examples/games/two_step.py:TwoStep
    game_args: {seats: 3}
    algo: qmix
    steps: 20k
    test: {test_pass: 2}
  two-step-vdn: {<<: *two-step, algo: vdn}
seeds: 3
settings: {evaluators: 0}
test: {test_pass: 10000}
