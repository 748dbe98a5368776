# Teams that learn by self-play, with no setting but steps. Foraging's figure is a seat's half.
games:
  foraging: {game: Foraging-8x8-2p-2f-coop-v3, steps: 2M}
  cramped_room: {game: overcooked/cramped_room, steps: 4M}
  coordination_ring: {game: overcooked/coordination_ring, steps: 9M}
  speaker_listener: {game: mpe/simple_speaker_listener-v4, steps: 3M, test: {test_pass: 10000}}
  simple_spread: {game: mpe/simple_spread-v4, steps: 1M, test: {test_pass: 2000}}
seeds: 3
settings: {evaluators: 0}
test: {test_pass: 500}
