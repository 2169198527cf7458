"""The Green's function of the Hamiltonian boundary problem, which holds both kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lqk.checks import Array, InputError

from .frames import inverse_of, turn
from .steps import Hamiltonian, Steps
from .sweeps import accumulate, oversized, sweep

MAX_ENTRIES = 100_000_000
"""The most that (times on a grid) x (states)² may be."""

ILL_CONDITIONED = 1e11
"""The condition number at which a result is refused, since only a few digits of it are left."""

BASE_INTERVALS = 16


def bounded_steps(hamiltonian: Hamiltonian, nodes: Array) -> tuple[Array, Steps]:
    """Add to increasing `nodes` until no mode grows much over a step. Return nodes and steps."""
    given = len(nodes)
    while True:
        if len(nodes) > (limit := MAX_ENTRIES // max(hamiltonian.n**2, 16)):
            cause = "times holds" if len(nodes) == given else "the horizon's unstable growth needs"
            raise InputError(
                f"{cause} {len(nodes):,} points; the limit is {limit:,} for {hamiltonian.n} states"
            )
        steps = hamiltonian.steps(nodes[:-1], nodes[1:])
        if not len(long := np.flatnonzero(oversized(*steps))):
            return nodes, steps
        quarters = nodes[long, None] + np.diff(nodes)[long, None] * [0.25, 0.5, 0.75]
        finer = np.union1d(nodes, quarters)
        if len(finer) == len(nodes):
            raise InputError(
                f"F, GQG' or H'R⁻¹H is too large near t = {nodes[long[0]]} for float64 to follow"
            )
        nodes = finer


def end_basis(matrix: Array, infinite: NDArray[np.bool_] | None = None) -> Array:
    """Return the basis [Π0; I] or [Σ_T; I], with an infinite diagonal entry where flagged."""
    flags = np.zeros(len(matrix)) if infinite is None else infinite.astype(np.float64)
    return np.vstack([matrix + np.diag(flags), np.diag(1 - flags)])


def dual(steps: Steps) -> Steps:
    """Return the steps of the dual system: time reversed, with -p as state and x as costate."""
    parts = steps.transition.mT, steps.information, steps.noise
    return Steps(*(np.ascontiguousarray(part[::-1]) for part in parts))


def divide(matrices: Array, right: Array) -> Array:
    """Return the stack matrices⁻¹ @ right, which is NaN if any matrix is singular."""
    try:
        return np.asarray(np.linalg.solve(matrices, right), dtype=np.float64)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


def singular(matrices: Array) -> NDArray[np.bool_]:
    """Flag the matrices that are singular but for rounding, whatever the scale of their sides."""
    matrices = np.where(np.isfinite(matrices), matrices, 0)
    for axis in (-1, -2):
        matrices = matrices / (np.abs(matrices).max(axis=axis, keepdims=True) + 1e-300)
    values = np.linalg.svdvals(matrices)
    return values[..., -1] * ILL_CONDITIONED <= values[..., 0]


class Side(NamedTuple):
    """The solutions that meet one end's condition, as `sweep` returns them but in time's order.

    The left bases are [X; P] with Π = X P⁻¹, and their links carry coordinates backwards. The right
    bases are [X; P] with Σ = X P⁻¹, and their links carry coordinates forwards.
    """

    bases: Array
    links: Array


class Green:
    """The Green's function on a grid, as a semiseparable matrix.

    An impulse [g; f] at a node makes p fall by g and x rise by f. The response [x; p] at the same
    or a later node is ``outputs @ links ... links @ inputs``, and at an earlier one the transpose.
    Its block from g to x is K, and its block from f to -p is Λ.
    """

    def __init__(self, nodes: Array, steps: Steps, left: Array, right: Array, scales: Array):
        self.nodes, self.n = nodes, (n := scales.shape[1])
        self.left = Side(*sweep(*steps, np.ascontiguousarray(left), scales[0]))
        backwards = sweep(*dual(steps), np.ascontiguousarray(right), scales[1])
        self.right = Side(backwards[0][::-1], np.ascontiguousarray(backwards[1][::-1]))
        self.outputs = np.concatenate([self.right.bases[:, n:], -self.right.bases[:, :n]], axis=1)
        self.wronskians = self.left.bases.mT @ self.right.bases
        self.inputs = divide(self.wronskians, self.left.bases.mT)

    def respond(self, impulses: Array, part: slice = slice(None)) -> Array:
        """Return [x; p] just after each node, for (nodes, 2n, columns) impulses [g; f].

        With `part`, both the impulses and the response have those rows alone.
        """
        inputs, outputs = self.inputs[:, :, part], self.outputs[:, part]
        earlier, later = inputs @ impulses, outputs.mT @ impulses
        accumulate(self.right.links, earlier, False)
        accumulate(self.right.links, later, True)
        response = outputs @ earlier
        response[:-1] += (self.right.links @ inputs[:-1]).mT @ later[1:]
        return response

    def diagonal(self, part: slice) -> Array:
        """Return the response of each node to its own impulse, in the rows of `part`."""
        blocks = self.outputs[:, part] @ self.inputs[:, :, part]
        return 0.5 * (blocks + blocks.mT)


class BoundaryProblem:
    """A Hamiltonian system with a condition at each end, solved once on a coarse grid.

    Parameters
    ----------
    hamiltonian : Hamiltonian
    horizon : (t0, T)
    left, right : (2n, n) array
        From `end_basis`, for x(t0) = Π0 p(t0) and p(T) = -Σ_T x(T).
    frame : (n, n) array, optional
        The state of `hamiltonian`, and of `base`, is ``frame @ x``. All else is in terms of x.

    Attributes
    ----------
    determined : bool
        False if the solution is not unique, as when nothing pins a diffuse state down.
    finite : bool
        False if the Green's function overflows.
    conditioned : bool
        False if rounding leaves only a few of its digits.
    """

    def __init__(
        self,
        hamiltonian: Hamiltonian,
        horizon: tuple[float, float],
        left: Array,
        right: Array,
        frame: Array | None = None,
    ) -> None:
        self.hamiltonian, self.frame, n = hamiltonian, frame, hamiltonian.n
        if frame is not None:
            left, right = turn(left, frame), turn(right, inverse_of(frame).T)
        nodes = np.unique(np.linspace(*horizon, BASE_INTERVALS + 1))
        nodes, steps = bounded_steps(hamiltonian, nodes)
        # A sweep's rounding error is relative to its scale. The right scales are the sizes of the
        # two kernels, so they are guessed from the steps and then read off the result.
        gramians = np.stack([steps.information, steps.noise], axis=1).diagonal(0, 2, 3)
        with np.errstate(all="ignore"):
            largest = gramians.max(axis=0)
            better = np.sqrt(_usable(1 / largest, _usable(largest[::-1], 1.0)))
            for _ in range(24):
                self.scales = np.exp2(np.rint(np.log2(better)))
                self.base = Green(nodes, steps, left, right, self.scales)
                own = np.abs(np.einsum("kij,kji->ki", self.base.outputs, self.base.inputs))
                sizes = own.max(axis=0).reshape(2, n)
                self.finite = bool(np.isfinite(sizes).all())
                better = _usable(10 * np.sqrt(sizes), better) if self.finite else 1e8 * better
                if (np.abs(np.log10(better / self.scales)) < 1).all():
                    break
            # Rounding a Gramian by eps moves its kernel by eps times their product.
            shared = np.minimum(own[:-1], own[1:])
            # Rounding Π moves Λ by eps times their product too, as rounding Σ moves K.
            bases = np.stack([self.base.right.bases, self.base.left.bases], axis=1)
            flows = np.abs((bases[:, :, :n] * bases[:, :, n:]).sum(axis=3)) * self.scales[::-1] ** 2
            condition = np.vdot(shared, gramians) + (own * flows.reshape(own.shape)).max()
        diffuse = not left[n:].any(axis=0).all()
        self.determined = not (diffuse and singular(self.base.wronskians[0]))
        self.conditioned = bool(condition < ILL_CONDITIONED)

    def on(self, times: Array) -> Green:
        """Return the Green's function on a grid that holds `times`, all within the horizon."""
        base = self.base
        first = np.searchsorted(base.nodes, times.min(), "right") - 1
        last = np.searchsorted(base.nodes, times.max())
        nodes = np.union1d(base.nodes[first : last + 1], times)
        nodes, steps = bounded_steps(self.hamiltonian, nodes)
        green = Green(nodes, steps, base.left.bases[first], base.right.bases[last], self.scales)
        if self.frame is not None:
            inverse = inverse_of(self.frame)
            green.left = green.left._replace(bases=turn(green.left.bases, inverse))
            green.right = green.right._replace(bases=turn(green.right.bases, self.frame.T))
            green.outputs = turn(green.outputs, inverse)
            green.inputs = turn(green.inputs.mT, inverse).mT
        return green


def _usable(values: Array, fallback: Array | float) -> Array:
    return np.where(np.isfinite(values) & (values > 1e-290), values, fallback)
