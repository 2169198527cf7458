_target_: lqk.reproduce.experiments.gain_map.run
page:
  title: The gain over affine control across k and σ
  part: Witsenhausen beyond the paper
  order: 230
  default: false
  seconds: 45

ks: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 1.0]
sigmas: [1, 1.5, 2, 2.5, 3, 4, 5, 7, 10]
