# @package _global_
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    # `pre_dispatch` sets how many jobs run at once. With n_jobs: 1 they would run in the command's
    # own process, and take it with them if they died.
    n_jobs: ${processes}
    pre_dispatch: ${workers}
    batch_size: 1

processes: 2  # the command raises this to `workers`
