defaults:
  - /problem: example5
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.example5.run
page:
  title: "Figures 2 and 3: Example 5"
  part: The paper
  order: 120
  seconds: 0.3

problem:
  centers: 1000
solver:
  rate: 0.005
iterations: 50
snapshots: 50  # iterates to draw after the start
