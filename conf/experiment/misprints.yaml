_target_: lqk.reproduce.experiments.misprints.run
page:
  title: Misprints and gaps
  part: The paper
  order: 190
  seconds: 1.2
