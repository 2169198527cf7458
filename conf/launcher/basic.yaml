# @package _global_
# One job after another in the command's own process, where a debugger works.
defaults:
  - override /hydra/launcher: basic
