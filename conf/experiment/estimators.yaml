defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.estimators.run
page:
  title: Four estimators from samples agree
  part: Kernels and estimation
  order: 350
  seconds: 0.3

horizon: [0.0, 5.0]
sample_count: 30
sample_variance: 0.1
seed: ${seed}
