games:
  lunch: {game: "lunch.py:Lunch", test_opponents: "friends.py:Friend"}
seeds: 3
settings: {history_size: 8, steps: 50k}
test: {test_pass: 500}
methods:
  sparring: {}
  self-play: {opponents: self}
