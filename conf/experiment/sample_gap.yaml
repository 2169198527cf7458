defaults:
  - /problem: witsenhausen
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.sample_gap.run
page:
  title: The gap between sample cost and true cost
  part: Witsenhausen beyond the paper
  order: 220
  seconds: 4

iterations: 500
sample_sizes: [100, 500, 3101, 10000]  # each replaces n_mc
repeats: 3  # seeds
