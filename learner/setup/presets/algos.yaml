# --algo: the one learner, set up as each of its relatives.
appo: {lag: 1, clip_ratio: 0.2}
impala: {lag: 1, clip_ratio: none, passes: 1, trace_decay: 1, normalise_advantages: false}
ppo: {lag: 0, clip_ratio: 0.2, passes: 4, trace_decay: 0.95}
a2c: {lag: 0, clip_ratio: none, passes: 1, minibatches: 1, trace_decay: 1, normalise_advantages: false}
dqn: {greedy_values: true}
apex: {greedy_values: true, prioritisation: 0.6, epsilon: 0.4, epsilon_ladder: 7, epsilon_share: 0.05}
vdn: {greedy_values: true}
qmix: {greedy_values: true, central_critic: true}
