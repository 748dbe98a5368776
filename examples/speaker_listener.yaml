# A speaker tells a listener where to go. Their spaces differ, so each gets a policy.
game: mpe/simple_speaker_listener-v4
steps: 2M
shards: 2
games_per_shard: 32
optimiser: soap
learning_rate: 5e-3
passes: 3
entropy_weight: 0  # It would hold the speaker at noise, which the listener learns to ignore.
discount: 0.8
trace_decay: 1  # The speaker cannot see how near the listener is, so its values are of no help.
minibatches: 4
twin: false
