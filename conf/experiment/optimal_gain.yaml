defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.optimal_gain.run
page:
  title: The gain K H* R⁻¹ has the least error variance
  part: Kernels and estimation
  order: 330
  seconds: 0.5

horizon: [0.0, 5.0]
estimate_at: 2.0
direction: [1.0, 0.5]
