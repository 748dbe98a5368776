# Twenty pistons with continuous actions, from pixels.
game: butterfly/pistonball-v6
steps: 300k
