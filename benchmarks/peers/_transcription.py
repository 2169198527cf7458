"""Direct transcription of a constant-coefficient control problem, for PIQP and for cvxpy.

The dynamics and the cost are discretised exactly. The control is a polynomial on each interval of
an even grid, and the bounds are imposed at evenly spaced points only.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, expm

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, rows and columns


@dataclass(frozen=True)
class Grid:
    """How to transcribe: `continuous` joins the control's pieces, which saves variables."""

    intervals: int
    degree: int = 1
    continuous: bool = True
    checks: int = 1  # points in each interval at which the bounds hold
    unit: float = 1.0  # of the control, which a careful user scales to be near 1


def transcribe(problem: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """Return the arguments of ``piqp.SparseSolver.setup``, with variables ordered by stage."""
    A, B, (start, end) = problem["A"], problem["B"], problem["horizon"]
    (n, m), N = B.shape, grid.intervals
    h, size = (end - start) / N, n + m * (grid.degree + 1)
    kept = n + m * grid.continuous
    # A stage holds the state, then the control's Taylor coefficients in units of the interval.
    drift = np.zeros((size, size))
    drift[:n, : n + m] = np.hstack([A, B * grid.unit]) * h
    drift[n:, n:] = np.eye(size - n, k=m)
    weight = np.zeros((size, size))
    R = grid.unit**2 * problem.get("R", np.eye(m))
    weight[: n + m, : n + m] = h * block_diag(problem.get("Q", 0 * A), R)
    flow = expm(np.block([[-drift.T, weight], [0 * drift, drift]]))
    step = flow[size:, size:]
    cost = step.T @ flow[:size, size:]
    cost[abs(cost) < 1e-18 * abs(cost).max()] = 0
    total = N * size + kept

    def repeated(block: np.ndarray, first_row: int = 0) -> Entries:
        i, j = np.nonzero(block)
        k = np.arange(N)[:, None]
        return (
            np.tile(block[i, j], N),
            (first_row + i + k * len(block)).ravel(),
            (j + k * size).ravel(),
        )

    def at_node(C: np.ndarray, t: float, first_row: int) -> Entries:
        i, j = np.nonzero(C)
        node = round((t - start) / h)
        assert abs(start + node * h - t) < 1e-9, "a waypoint must lie on the grid"
        return C[i, j], first_row + i, j + node * size

    def matrix(rows: int, *parts: Entries) -> sparse.csc_array:
        values, i, j = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csc_array((values, (i, j)), shape=(rows, total))

    linear = np.zeros(total)
    linear[N * size :][:n] = problem.get("terminal_linear", 0)
    equalities = [
        at_node(np.eye(n), start, 0),
        repeated(np.hstack([step[:kept], -np.eye(kept)]), n),
    ]
    values = np.r_[problem["x0"], np.zeros(N * kept)]
    for point in problem.get("waypoints", []):
        equalities.append(at_node(np.array(point.C, float), point.t, len(values)))
        values = np.append(values, point.value)
    program = {
        "P": matrix(total, repeated(np.triu(cost + cost.T))),
        "c": linear,
        "A": matrix(len(values), *equalities),
        "b": values,
    }

    (bound,) = problem["constraints"]
    C = np.array(bound.C, float)
    for side, given, default in (("l", bound.lower, -np.inf), ("u", bound.upper, np.inf)):
        limit = np.broadcast_to(default if given is None else given, len(C)).astype(float)
        box = np.full(size, default)
        box[C.argmax(axis=1)] = limit  # every bound here is on one state
        program[f"x_{side}"] = np.tile(box, N + 1)[:total]
        if grid.checks > 1:
            program[f"h_{side}"] = np.tile(limit, N * (grid.checks - 1))
    if grid.checks > 1:
        inside = expm(drift * np.arange(1, grid.checks)[:, None, None] / grid.checks)
        program["G"] = matrix(len(program["h_u"]), repeated(np.vstack(C @ inside[:, :n])))
    return program


def with_piqp(problem: dict[str, Any], grid: Grid, **settings: Any) -> float:
    """Return the optimal cost of the transcription, by PIQP."""
    import piqp

    solver = piqp.SparseSolver()
    for name, value in settings.items():
        setattr(solver.settings, name, value)
    solver.setup(**transcribe(problem, grid))
    solver.solve()
    return solver.result.info.primal_obj


def with_cvxpy(problem: dict[str, Any], grid: Grid, tol: float) -> float:
    """Return the optimal cost of the transcription, by cvxpy in vectorised form with Clarabel."""
    import cvxpy

    program = transcribe(problem, grid)
    z, upper = cvxpy.Variable(len(program["c"])), program["P"]
    P = cvxpy.psd_wrap(upper + sparse.triu(upper, 1).T)
    constraints = [program["A"] @ z == program["b"]]
    for name, values in (("x", z), ("h", program["G"] @ z if "G" in program else None)):
        for side, sign in (("l", -1), ("u", 1)):
            limit = program.get(f"{name}_{side}", np.empty(0))
            if len(finite := np.flatnonzero(np.isfinite(limit))):
                constraints.append(sign * values[finite] <= sign * limit[finite])
    task = cvxpy.Problem(cvxpy.Minimize(cvxpy.quad_form(z, P) / 2 + program["c"] @ z), constraints)
    return task.solve(solver="CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
