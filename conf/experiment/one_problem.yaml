defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.one_problem.run
page:
  title: Control and estimation as one problem
  part: Control
  order: 420
  seconds: 0.3

horizon: [0.0, 5.0]
sample_count: 16
sample_variance: 0.1
