defaults:
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.reference_costs.run
page:
  title: The Witsenhausen run on stored draws
  part: The paper
  order: 140
  seconds: 1

iterations: 500
