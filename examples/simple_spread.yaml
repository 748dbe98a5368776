# Three agents cover three landmarks, with one shared policy.
game: mpe/simple_spread-v4
steps: 1.2M
