defaults:
  - /problem: obstacle
  - _self_

_target_: lqk.reproduce.experiments.obstacles.run
page:
  title: "Obstacle avoidance: descent on the trajectory kernel"
  part: Teams
  order: 590
  seconds: 2

rates: [0.03, 0.3, 1.0]
iterations: 20
