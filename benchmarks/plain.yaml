# Plain reinforcement learning from few steps, with no setting but steps and algo.
games:
  cartpole: {game: CartPole-v1, steps: 100k}
  pendulum: {game: Pendulum-v1, steps: 300k}
  lunar-lander: {game: LunarLander-v3, steps: 1M}
  cartpole-impala: {game: CartPole-v1, steps: 1M, algo: impala}
  cartpole-ppo: {game: CartPole-v1, steps: 1M, algo: ppo}
  cartpole-a2c: {game: CartPole-v1, steps: 1M, algo: a2c}
seeds: 3
settings: {evaluators: 0}
test: {test_pass: 50}
