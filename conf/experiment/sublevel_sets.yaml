_target_: lqk.reproduce.experiments.sublevel_sets.run
page:
  title: "Figure 1: nested sublevel sets"
  part: The paper
  order: 110
  seconds: 0.2

plane: [1.5, 4.5]  # the centres of the two kernel sections that span it
first: [3.6, -3.4]  # their coefficients at the start
rates: [0.03, 0.5]
iterations: 20
