_target_: lqk.reproduce.experiments.record.run
page:
  title: The best known cost, beside the published ones
  part: Witsenhausen beyond the paper
  order: 210
  seconds: 0.5

k: 0.2
sigma: 5.0
