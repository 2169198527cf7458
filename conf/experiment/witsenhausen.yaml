defaults:
  - /problem: witsenhausen
  - /solver: discrete_gradient
  - _self_

_target_: lqk.reproduce.experiments.witsenhausen.run
page:
  title: "Figures 4 to 6: Witsenhausen's counterexample"
  part: The paper
  order: 130
  seconds: 2

iterations: 500
snapshots: 50  # iterates to draw after the start: every tenth
