# A damped oscillator, pushed by noise, whose position is recorded.
_target_: lqk.LinearSystem
F: [[0.0, 1.0], [-4.0, -0.4]]
G: [[0.0], [1.0]]
H: [[1.0, 0.0]]
Q: [[1.5]]
R: [[0.1]]
Pi0: [[1.0, 0.2], [0.2, 0.5]]
