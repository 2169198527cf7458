_target_: lqk.reproduce.experiments.nile.run
page:
  title: The level of the Nile
  part: Kernels and estimation
  order: 390
  seconds: 0.5

start: {noise: 1000.0, level: 1000.0}
forecast_years: 20
