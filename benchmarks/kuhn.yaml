# Kuhn poker with its preset, on the test pool.
games: [kuhn]
seeds: 3
settings: {evaluators: 0}
test: {test_pass: 1000}
marks: [best without history, Bayesian player]
