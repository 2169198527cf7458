# @package _global_
# What `slurm` does, on this machine.
defaults:
  - override /hydra/launcher: submitit_local

jobs_at_once: ${workers}  # submitit starts at once all that it is given
