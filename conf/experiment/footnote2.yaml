defaults:
  - /problem: witsenhausen
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.footnote2.run
page:
  title: "Footnote 2: perturbing the start"
  part: The paper
  order: 180
  seconds: 3.5

iterations: 500
sizes: [0.001, 0.1, 1.0]  # root mean square of each perturbation
repeats: 2
