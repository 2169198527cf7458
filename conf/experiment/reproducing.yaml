defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.reproducing.run
page:
  title: K and Λ are reproducing kernels
  part: Kernels and estimation
  order: 310
  seconds: 1

horizon: [0.0, 5.0]
Sigma_T: [[2.0, 0.5], [0.5, 1.0]]
