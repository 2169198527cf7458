defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.error_covariance.run
page:
  title: K is the covariance of the smoothing error
  part: Kernels and estimation
  order: 320
  seconds: 2

horizon: [0.0, 5.0]
Sigma_T: [[20.0, 5.0], [5.0, 10.0]]
mean0: [2.0, 0.0]
paths: 10000
intervals: 500
seed: ${seed}
