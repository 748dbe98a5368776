# Generated partners alone, tested with the scripted strangers, as a share of the best response.
games:
  foraging: {game: Foraging-8x8-2p-2f-coop-v3, history_size: 5, steps: 5M}
  cramped_room: {game: overcooked/cramped_room}
  asymmetric_advantages: {game: overcooked/asymmetric_advantages}
  coordination_ring: {game: overcooked/coordination_ring}
  forced_coordination: {game: overcooked/forced_coordination}
  counter_circuit: {game: overcooked/counter_circuit}
seeds: 1
settings: {history_size: 2, steps: 14M, evaluators: 0}
figure: share
test: {opponents: strangers, test_pass: 50}
