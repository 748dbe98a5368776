game: FrozenLake-v1
steps: 500k
greedy: true
