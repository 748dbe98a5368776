# Roshambo with its preset, against all 43 bots. `sparring test RUN` gives the return against each.
games: [roshambo]
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 20}
