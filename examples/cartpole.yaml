game: CartPole-v1
steps: 100k
greedy: true
