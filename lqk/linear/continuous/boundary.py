"""The Hamiltonian boundary problem: its scales, its coordinates, and whether to trust it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lqk.checks import Array, InputError

from .frames import inverse_of, turn
from .green import ILL_CONDITIONED, Green, bounded_steps, dual, singular
from .spans import End, Quiet, quiet_states
from .steps import Hamiltonian, Steps

BASE_INTERVALS = 16
PROMISE = 1e-9
"""The most that a singular end may let rounding move the kernels, state by state."""


class BoundaryProblem:
    """A Hamiltonian system with a condition at each end, solved once on a coarse grid.

    Parameters
    ----------
    hamiltonian : Hamiltonian
    horizon : (t0, T)
    ends : (End, End)
        For x(t0) = Π0 p(t0) and p(T) = -Σ_T x(T).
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
    followed : {None, 0, 1}
        The singular end, if any, whose span the sweeps' coordinates follow.
    """

    def __init__(
        self,
        hamiltonian: Hamiltonian,
        horizon: tuple[float, float],
        ends: Sequence[End],
        frame: Array | None = None,
    ) -> None:
        self.hamiltonian, self.frame, self._ends = hamiltonian, frame, ends
        nodes = np.unique(np.linspace(*horizon, BASE_INTERVALS + 1))
        nodes, steps = bounded_steps(hamiltonian, nodes)
        self._steps = steps
        self._doubtful = [side for side in (0, 1) if ends[side].nearly_singular()]
        self._quiet: dict[int, Quiet] = {}
        with np.errstate(all="ignore"):
            for side in self._doubtful if frame is None else ():
                if quiet := quiet_states(dual(steps) if side else steps, ends[side]):
                    self._quiet[side] = quiet
            for followed in (*self._quiet, None):
                self.followed = followed
                self._settle(nodes, steps)
                if followed is None or (self.conditioned and self._sensitivity() < PROMISE):
                    break

    def keeps_singular_ends(self, other: BoundaryProblem) -> bool:
        """Return False if an end is singular, and rounding does more harm here than in `other`."""
        with np.errstate(all="ignore"):
            return not self._doubtful or self._sensitivity() <= max(other._sensitivity(), PROMISE)

    def spoilt_by_singular_end(self) -> bool:
        """Return whether rounding breaks the PROMISE, and far more than with ends of full rank."""
        with np.errstate(all="ignore"):
            if not self._doubtful or (moved := self._sensitivity()) < PROMISE:
                return False
            sizes = _variances(self.on(self.base.nodes)).max(axis=0).reshape(2, -1)
            sizes, ends = _usable(sizes, _usable(1 / sizes[::-1], 1.0)), list(self._ends)
            for side in self._doubtful:
                matrix, infinite = ends[side]
                added = (matrix.diagonal() + sizes[side]) * ~infinite
                ends[side] = End(matrix + np.diag(added), infinite)
            horizon = self.base.nodes[0], self.base.nodes[-1]
            regular = BoundaryProblem(self.hamiltonian, horizon, ends, self.frame)
            return not moved < min(100 * regular._sensitivity(), 1e-16 * ILL_CONDITIONED)

    def on(self, times: Array) -> Green:
        """Return the Green's function on a grid that holds `times`, all within the horizon."""
        base = self.base
        if self.followed is not None:  # The coordinates are only known by sweeping from the end.
            nodes, steps = bounded_steps(self.hamiltonian, np.union1d(base.nodes, times))
            return self._symmetric(self._whole(nodes, steps, self._ends))
        first = np.searchsorted(base.nodes, times.min(), "right") - 1
        last = np.searchsorted(base.nodes, times.max())
        nodes = np.union1d(base.nodes[first : last + 1], times)
        nodes, steps = bounded_steps(self.hamiltonian, nodes)
        green = Green(nodes, steps, base.left.bases[first], base.right.bases[last], self._scales)
        if self.frame is not None:
            green.turn_back(self.frame)
        return self._symmetric(green)

    def _symmetric(self, green: Green) -> Green:
        """Return it, unless a kernel is far from symmetric, as it is when the scales misled."""
        with np.errstate(all="ignore"):
            forms = green.forms()
            sizes = np.maximum(abs(forms).max(axis=(0, 2, 3)), self._form_sizes)
            if (abs(forms - forms.mT).max(axis=(0, 2, 3)) > 1e-3 * sizes).any():
                raise InputError(
                    "the system is too ill-conditioned at these times: some variances are too "
                    "small for float64 beside the rest. Give Pi0 and Sigma_T full rank"
                )
        return green

    @cached_property
    def _form_sizes(self) -> Array:
        return abs(self.base.forms()).max(axis=(0, 2, 3))

    def _posed(self, steps: Steps, ends: Sequence[End]) -> tuple[Steps, Array, Array, Array | None]:
        """Return the steps and both ends' bases for the sweeps, and the moving frames if any."""
        left, right = (end.basis() for end in ends)
        if (frame := self.frame) is not None:
            inverse = inverse_of(frame)
            return steps, turn(left, frame, inverse.T), turn(right, inverse.T, frame), None
        if self.followed is None:
            return steps, left, right, None
        if self.followed == 0:
            steps, left, frames, inverses = self._quiet[0].follow(steps, ends[0])
            return steps, left, turn(right, inverses[-1].T, frames[-1]), frames
        steps, right, frames, inverses = self._quiet[1].follow(dual(steps), ends[1])
        return dual(steps), turn(left, inverses[-1].T, frames[-1]), right, inverses[::-1].mT

    def _whole(self, nodes: Array, steps: Steps, ends: Sequence[End]) -> Green:
        steps, left, right, frames = self._posed(steps, ends)
        green = Green(nodes, steps, left, right, self._scales)
        if frames is not None:
            green.turn_back(frames)
        return green

    def _settle(self, nodes: Array, steps: Steps) -> None:
        """Solve on the base grid, and judge the result.

        A sweep's rounding error is relative to its scale. The right scales are the sizes of the
        two kernels, so they are guessed from the steps and then read off the result.
        """
        steps, left, right, frames = self._posed(steps, self._ends)
        n = self.hamiltonian.n
        gramians = np.stack(
            [part.diagonal(0, 1, 2) for part in (steps.information, steps.noise)], axis=1
        )
        largest = gramians.max(axis=0)
        better = np.sqrt(_usable(1 / largest, _usable(largest[::-1], 1.0)))
        # Far along a chain a step's Gramians are next to nothing, and say nothing of the kernels.
        most = np.stack([end.filled().diagonal() for end in self._ends]) + gramians.sum(0)[::-1]
        most[np.stack([end.infinite for end in self._ends])] = np.inf
        better = np.minimum(better, _usable(1e3 * np.sqrt(most), better))
        for _ in range(24):
            self._scales = np.exp2(np.rint(np.log2(better)))
            self.base = base = Green(nodes, steps, left, right, self._scales)
            own = _variances(base)
            sizes = own.max(axis=0).reshape(2, n)
            self.finite = bool(np.isfinite(sizes).all())
            wanted = 10 * np.sqrt(np.maximum(sizes, self._negligible(sizes, 1e-28)))
            # Where a kernel is zero, its scale must not swamp the states that follow from there.
            least = wanted.min(axis=1, keepdims=True, where=sizes > 0, initial=np.inf)
            wanted = np.where(sizes > 0, wanted, np.minimum(1e-15 / wanted[::-1], 1e-8 * least))
            better = _usable(wanted, better) if self.finite else 1e8 * better
            if (np.abs(np.log10(better / self._scales)) < 1).all():
                break
        # Rounding a Gramian by eps moves its kernel by eps times their product.
        shared = np.minimum(own[:-1], own[1:])
        # Rounding Π moves Λ by eps times their product too, as rounding Σ moves K.
        bases = np.stack([base.right.bases, base.left.bases], axis=1)
        flows = np.abs((bases[:, :, :n] * bases[:, :, n:]).sum(axis=3)) * self._scales[::-1] ** 2
        condition = np.vdot(shared, gramians) + (own * flows.reshape(own.shape)).max()
        self.conditioned = bool(condition < ILL_CONDITIONED)
        self.determined = not (self._ends[0].infinite.any() and singular(base.wronskians[0]))
        if frames is not None:
            base.turn_back(frames)

    def _sensitivity(self) -> float:
        """Return how far the kernels move, state by state, when the data are rounded otherwise."""
        rng = np.random.default_rng(0)

        def rounded(matrices: Array) -> Array:
            # A larger diagonal is sure to fill any direction in which the matrix is singular.
            shifts = rng.uniform(-1, 1, matrices.shape)
            return matrices * (1 + 2e-16 * (shifts + shifts.mT + 4 * np.eye(matrices.shape[-1])))

        ends = [End(rounded(end.matrix), end.infinite) for end in self._ends]
        other = self._whole(self.base.nodes, Steps(*map(rounded, self._steps)), ends)
        own = _variances(self.base)
        sizes = own.max(axis=0) + self._negligible(own.max(axis=0).reshape(2, -1), 1e-16).ravel()
        return float((np.abs(_variances(other) - own) / (sizes + 1e-300)).max())

    def _negligible(self, sizes: Array, product: float) -> Array:
        """Return the sizes at which each kernel makes this `product` with the other.

        They are zero unless an end keeps the other from being small too.
        """
        kept = np.stack([end.filled().diagonal() > 0 for end in self._ends])
        return _usable(product * kept / sizes, 0.0)[::-1]


def _variances(green: Green) -> Array:
    """Return the diagonals of K and of Λ, side by side, at each node."""
    return np.abs(np.einsum("kij,kji->ki", green.outputs, green.inputs))


def _usable(values: Array, fallback: Array | float) -> Array:
    return np.where(np.isfinite(values) & (values > 1e-290), values, fallback)
