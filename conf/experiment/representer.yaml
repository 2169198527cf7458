defaults:
  - /system: oscillator
  - _self_

_target_: lqk.reproduce.experiments.representer.run
page:
  title: The representer theorem against the Riccati solution
  part: Control
  order: 410
  seconds: 0.3

horizon: [0.0, 5.0]
end_weight: 10.0
durations: [1, 2, 4, 8, 16, 32]
