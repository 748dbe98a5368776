games: [kuhn]
methods: {plain: {}}
seeds: 2
settings: {steps: 60, history_size: 2, hidden: [4], history_width: 4, test_pass: 2, shards: 1}
