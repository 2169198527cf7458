_target_: lqk.reproduce.experiments.derivatives.run
page:
  title: "Examples 3 and 4: discrete derivatives"
  part: The paper
  order: 150
  seconds: 0.2

q: 2.0
pairs: 20
seed: ${seed}
