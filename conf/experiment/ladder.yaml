defaults:
  - /problem: witsenhausen
  - _self_

_target_: lqk.reproduce.experiments.ladder.run
page:
  title: From the paper's run to the best known cost
  part: Witsenhausen beyond the paper
  order: 200
  seconds: 8

iterations: 500  # with the Gaussian kernel
quadrature: {x: 200, u2: 15}  # about as many nodes as the paper has samples
grid_nodes: 1000
grid_iterations: 147  # nine cycles, and three steps to settle
cycled_rates: [1, 1, 1, 1e2, 1, 1, 1, 1e3, 1, 1, 1, 1e4, 1, 1, 1, 1e6]
