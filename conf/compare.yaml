# `lqk compare`. A job of the sweep is this file again, with one problem, solver and seed.
defaults:
  - _self_
  - preset: null
  - launcher: joblib
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# Files of problem/ and solver/. `yours` is those in --config-dir, and `all` is every one.
problems: [example5, witsenhausen, yours]
solvers: [discrete_gradient, gradient_descent, all]
rates: [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500,
        1000, 2000, 5000, 10000, 20000, 50000, 100000]
seeds: [0, 1, 2, 3, 4]
tuning_seeds: [1000, 1001, 1002]

# A run ends at its last iterate within both limits.
passes: 2000
iterations: 1000
blow_up: 100.0  # or, as diverged, once the cost has risen by this many times its size
start_norm: 1.0  # of the random start, where a problem draws no samples. Seed 0 has none
checkpoints: 32  # at which a tuned run's true cost is taken
clock: wall  # or cpu, on a busy machine

tolerances: [0.1, 0.001]  # a target leaves this share of the best decrease undone
quantiles: [0.25, 0.75]  # of the bands
confidence: 0.95

workers: null  # one for each core, up to eight
jobs_at_once: null  # handed to the launcher; null is all
output_dir: outputs/compare

hydra:
  output_subdir: null
