# The paper's Example 5: a penalised fit of sin(h) to eleven points.
_target_: lqk.problems.example5.problem
centers: null  # the exact RKHS; a number gives equation (11)
