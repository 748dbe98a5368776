# Roshambo with its preset: against all 43 bots, and against ten that training never met.
# `sparring test RUN` gives the return against each bot.
games:
  all: {game: roshambo, split: all}
  unseen: {game: roshambo, split: unseen}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 20}
