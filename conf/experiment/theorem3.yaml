defaults:
  - /problem: example5
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.theorem3.run
page:
  title: "Theorem 3: what converges"
  part: The paper
  order: 170
  seconds: 0.2

solver:
  rate: 0.05
iterations: 200
