_target_: lqk.Armijo
rate: 1.0
