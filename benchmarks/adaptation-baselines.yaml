# Each baseline beside the presets' agent, at a fifth of the steps.
games:
  kitchen: {figure: success_rate, steps: 7.2M}
  predator-prey: {steps: 6M}
seeds: 1
settings: {evaluators: 0}
test: {test_pass: 200}
methods:
  ours: {}
  pace: {baseline: pace}
  no-bonus: {baseline: no-bonus}
  no-identification: {baseline: no-identification}
  no-history: {baseline: no-history}
  generalist: {baseline: generalist}
  liam: {baseline: liam}
  liamx: {baseline: liamx}
  lili: {baseline: lili}
