_target_: lqk.reproduce.experiments.plane.run
page:
  title: A two-dimensional state
  part: Witsenhausen beyond the paper
  order: 240
  default: false
  seconds: 10

k: 0.2
sigma: 5.0
