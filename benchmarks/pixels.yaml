# Learning from pictures, with no setting but the steps. The figure is a piston's mean return.
games:
  pistonball: {file: ../examples/pistonball.yaml}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 30, seed: 1000}  # Not the training's seed.
