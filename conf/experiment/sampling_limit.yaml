defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.sampling_limit.run
page:
  title: Samples converge to the continuous record
  part: Kernels and estimation
  order: 360
  seconds: 0.3

horizon: [0.0, 5.0]
interval_counts: [10, 40, 160, 640, 2560]
