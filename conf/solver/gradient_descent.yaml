_target_: lqk.GradientDescent
rate: 1.0
