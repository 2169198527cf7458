"""The paper's Witsenhausen run by equation (11), in careful NumPy.

Each function is the identity plus a sum of kernel sections at 1,001 centres, and each step solves
``K c⁺ = K c - rate · Ks w`` by fixed-point iteration. K is factorised once. The matrix Ks is built
again only when its points move, which is once for each inner iteration of the first stage.
"""

from collections.abc import Callable

import numpy as np

CENTERS = np.linspace(-25, 25, 1001)
TOLERANCE = 1e-6  # of the step's length, as lqk's default is
SHORTEST_MOVE = 1e-6  # below this a divided difference gives way to the derivative


def sections(points: np.ndarray) -> np.ndarray:
    matrix = np.empty((len(points), len(CENTERS)))
    # A few rows at a time stay in the cache, and the cap keeps subnormal numbers out.
    for start in range(0, len(points), 32):
        rows = np.subtract.outer(
            points[start : start + 32], CENTERS, out=matrix[start : start + 32]
        )
        np.square(rows, out=rows)
        np.minimum(rows, 300, out=rows)
        np.exp(np.negative(rows, out=rows), out=rows)
    return matrix


def fixed_point(update: Callable[[np.ndarray], np.ndarray], step: np.ndarray) -> np.ndarray:
    """Return the last step given to `update`, once that leaves it all but unchanged."""
    for _ in range(100):
        following = update(step)
        if np.linalg.norm(following - step) <= TOLERANCE * np.linalg.norm(step):
            return step
        step = following
    raise RuntimeError("the fixed-point iteration did not converge")


class DenseCascade:
    """Steps are in the orthonormal coordinates z, where the coefficients are ``c = whiten @ z``."""

    def __init__(self, x: np.ndarray, eta: np.ndarray, k: float, rate: float) -> None:
        self.x, self.eta, self.k, self.rate = x, eta, k, rate
        values, vectors = np.linalg.eigh(sections(CENTERS))
        kept = values > 1e-14 * values[-1]
        self.whiten = vectors[:, kept] / np.sqrt(values[kept])
        self.at_x = sections(x) @ self.whiten
        self.u, self.at_y, self.c2 = x, sections(x + eta), np.zeros(len(CENTERS))
        self.miss = -eta  # μ1(x) - μ2(y)

    def cost(self) -> float:
        return float(np.mean(self.k**2 * (self.x - self.u) ** 2 + self.miss**2))

    def first_stage(self, guess: np.ndarray) -> np.ndarray:
        u, at_y, miss = self.u, self.at_y, self.miss

        def update(step: np.ndarray) -> np.ndarray:
            move = self.at_x @ step
            self.u = u + move
            self.at_y = sections(self.u + self.eta) if step.any() else at_y
            self.miss = -self.eta - self.at_y @ self.c2
            short = np.abs(move) < SHORTEST_MOVE
            slope = (self.miss - miss) / np.where(short, 1, move)
            rows, y = self.at_y, self.u + self.eta
            rows = rows if short.all() else rows[short]
            slope[short] = 2 * (y[short] * (rows @ self.c2) - rows @ (CENTERS * self.c2))
            w = self.k**2 * (self.u + u - 2 * self.x) + (self.miss + miss) * slope
            return -self.rate / len(w) * (w @ self.at_x)

        return fixed_point(update, guess)

    def second_stage(self, guess: np.ndarray) -> np.ndarray:
        miss = self.miss

        def update(step: np.ndarray) -> np.ndarray:
            self.miss = miss - self.at_y @ (self.whiten @ step)
            return self.rate / len(miss) * ((self.miss + miss) @ self.at_y @ self.whiten)

        step = fixed_point(update, guess)
        self.c2 = self.c2 + self.whiten @ step
        return step


def dense_costs(
    x: np.ndarray, eta: np.ndarray, iterations: int, *, extrapolate: bool = False
) -> np.ndarray:
    """Return the cost history at k = 0.2 and rate 1.

    With `extrapolate`, each fixed-point iteration starts from the trend of the last three steps.
    """
    cascade = DenseCascade(x, eta, k=0.2, rate=1.0)
    steps = np.zeros((2, 3, cascade.whiten.shape[1]))
    costs = [cascade.cost()]
    for n in range(iterations):
        trend = np.array([3, -3, 1]) if extrapolate and n > 3 else np.zeros(3)
        for stage, last in zip((cascade.first_stage, cascade.second_stage), steps, strict=True):
            last[:] = stage(trend @ last), last[0].copy(), last[1].copy()
        costs.append(cascade.cost())
    return np.array(costs)
