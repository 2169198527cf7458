# `lqk reproduce`. Each chosen file of experiment/ is composed into `experiments`.
defaults:
  - _self_

seed: 0
workers: null  # one for each core, up to eight
output_dir: outputs/reproduce

# What an experiment's own `page` may leave out.
page:
  title: null
  part: Other experiments
  order: 1000
  default: true
  seconds: 1

experiments: {}
