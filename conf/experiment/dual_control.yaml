_target_: lqk.reproduce.experiments.dual_control.run
page:
  title: Five stages of control, and when probing pays
  part: Teams
  order: 510
  default: false
  seconds: 35

horizon: 5
initial_means: [0.0, 1.0]
baseline_draws: 32768
seed: ${seed}
