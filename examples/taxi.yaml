game: Taxi
steps: 500k
greedy: true
