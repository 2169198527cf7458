defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.four_problems.run
page:
  title: Four problems, one estimate
  part: Kernels and estimation
  order: 340
  seconds: 0.5

horizon: [0.0, 5.0]
Sigma_T: [[2.0, 0.5], [0.5, 1.0]]
# Two correlated sensors of the same quantity, so that H is not onto.
redundant_H: [[1.0, 0.0], [2.0, 0.0]]
redundant_R: [[0.1, 0.05], [0.05, 0.3]]
polynomials: 48
