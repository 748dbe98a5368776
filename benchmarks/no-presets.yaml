# Three built-in games under other names, so that they get the defaults of a game never seen.
games:
  kuhn: {game: sparring.envs.games.kuhn.game:Kuhn, history_size: 100, steps: 6M, test: {test_pass: 1000}}
  kitchen: {game: sparring.envs.games.kitchen.game:Kitchen, history_size: 5, steps: 28M, figure: success_rate}
  predator-prey: {game: sparring.envs.games.predator_prey.game:PredatorPrey, history_size: 5, steps: 4.1M}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 200}
