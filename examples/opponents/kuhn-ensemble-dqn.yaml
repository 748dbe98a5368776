# As kuhn-ensemble.yaml, but from replay. Each network is greedy, so only an ensemble can bluff at times.
game: kuhn
seat: [player_0, player_1]
history_size: 1
algo: dqn
steps: 100k
shards: 1
games_per_shard: 500
replay_ratio: 2
minibatches: 4
hidden: [32]
