# Each baseline beside the default agent, in a short run. The kitchen ranks nothing that soon.
games:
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
