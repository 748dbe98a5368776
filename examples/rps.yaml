# Rock-paper-scissors with two policies that learn against each other.
game: classic/rps-v2
sharing: agent
steps: 400k
entropy_weight: 0.1
bootstrap_truncated: false  # The 15th round is the true end.
final_entropy_weight: none
optimiser: adam
passes: 2
minibatches: 4
games_per_shard: 33
