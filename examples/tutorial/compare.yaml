games:
  lunch: {game: "lunch.py:Lunch"}
seeds: 3
settings: {history_size: 8, steps: 50k}
test: {opponents: "friends.py:Friend", test_pass: 500}
methods:
  sparring: {}
  self-play: {opponents: self}
