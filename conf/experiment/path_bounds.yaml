_target_: lqk.reproduce.experiments.path_bounds.run
page:
  title: Constraints that hold at all times
  part: Control
  order: 430
  seconds: 2

walls: [0.1234, 0.1, 0.1111111111111111, 0.15, 0.2, 0.3]
tols: [1.0e-2, 1.0e-4, 1.0e-6, 1.0e-8]
grid_sizes: [10, 20, 40, 80, 160]
