"""The usual rivals of the discrete gradient, in the same space and on the same count of passes.

A gradient costs two passes of the loss, however many coordinates the function has.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ..checks import Array, InputError, count, number, positive
from ..rkhs import Function, SizeLimitError
from .block import Block
from .differences import EPS
from .objective import Iterate
from .rates import Rate, as_rate, schedules
from .solver import Cascade, Solver, Step, StepError
from .trace import Trace

_SUFFICIENT_DECREASE = 1e-4


@dataclass(frozen=True)
class Armijo(Cascade):
    """Gradient descent with backtracking, so that the cost never rises.

    Each search starts from twice the function's last accepted rate, and backs off by quadratic
    interpolation until Armijo's condition holds.

    Parameters
    ----------
    rate : float, callable or tuple
        The largest rate to try, given as for `DiscreteGradient`.
    """

    def step(self, block: Block, rate: float, state: float | None) -> Step:
        gradient = _gradient(block)
        slope = float(gradient @ gradient)
        rate = rate if state is None else min(rate, 2 * state)
        while rate * slope > EPS * abs(block.cost):
            moved = block.move(-rate * gradient)
            gain = (block.cost - moved.cost) / (rate * slope)  # as a share of the linear forecast
            if gain >= _SUFFICIENT_DECREASE:
                return Step(moved, rate * math.sqrt(slope), state=rate)
            rate *= max(0.1, 0.5 / (1 - gain)) if math.isfinite(gain) else 0.1
        return Step(block.iterate, 0.0, state=state)


@dataclass(frozen=True)
class Nesterov(Cascade):
    """Nesterov's accelerated gradient. The cost may rise.

    The iterates are the look-ahead points, so a step costs no more than one of gradient descent.

    Parameters
    ----------
    rate : float, callable or tuple
        As for `DiscreteGradient`.
    momentum : float, optional
        A constant in [0, 1). The default is n / (n + 3), with n reset to zero whenever the
        velocity points uphill (O'Donoghue and Candès' restart), which needs no tuning.
    """

    momentum: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum is not None:
            object.__setattr__(self, "momentum", _as_decay("momentum", self.momentum))

    def init(self, block: Block) -> tuple[int, Function]:
        return 0, _zero(block)

    def step(self, block: Block, rate: float, state: tuple[int, Function]) -> Step:
        age, previous = state
        gradient = block.gradient()
        velocity = previous.in_basis(block.basis).coordinates - rate * gradient
        age = 0 if gradient @ velocity > 0 else age
        carried = velocity * (age / (age + 3) if self.momentum is None else self.momentum)
        step = carried - rate * gradient
        return Step(block.move(step), _norm(step), state=(age + 1, Function(block.basis, carried)))


@dataclass(frozen=True)
class Adam(Cascade):
    """Kingma and Ba's Adam, on each function's orthonormal coordinates. The cost may rise.

    Unlike the other solvers, it depends on which coordinates the kernel uses.

    Parameters
    ----------
    rate : float, callable or tuple
        About how far each coordinate moves in a step, given as for `DiscreteGradient`.
    beta1, beta2 : float
        The decay of the gradient's running mean and mean square, with `beta1**2 < beta2 < 1`.
    epsilon : float
        Added to the root mean square.
    """

    rate: Rate = 0.01
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, check in (("epsilon", positive), ("beta1", _as_decay), ("beta2", _as_decay)):
            object.__setattr__(self, name, check(name, getattr(self, name)))
        if self.beta1**2 >= self.beta2:
            raise InputError(f"beta2 must exceed the square of beta1; received {self.beta2!r}")

    def init(self, block: Block) -> tuple[int, Function, Array]:
        return 1, _zero(block), np.zeros(block.basis.size)

    def step(self, block: Block, rate: float, state: tuple[int, Function, Array]) -> Step:
        age, previous, square = state
        mean = previous.in_basis(block.basis).coordinates
        beta1, beta2, gradient = self.beta1, self.beta2, block.gradient()
        if previous.basis is not block.basis:
            # A new basis may mix the coordinates. Keep the bound that Cauchy-Schwarz puts on any
            # true pair of moments, or a square that cancels would cause a huge step.
            least = (1 - beta2) * (1 - beta1**2 / beta2) * (mean / (1 - beta1)) ** 2
            square = np.maximum(block.basis.embed(previous.basis, np.sqrt(square)) ** 2, least)
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient**2
        spread = np.sqrt(square / (1 - beta2**age)) + self.epsilon
        step = -rate / (1 - beta1**age) * mean / spread
        state = age + 1, Function(block.basis, mean), square
        return Step(block.move(step), _norm(step), state=state)


@dataclass(frozen=True)
class LBFGS(Solver):
    """SciPy's L-BFGS in the kernel's inner product. The cost never rises.

    The run ends early, as converged, once no step along the gradient lowers the cost.

    Parameters
    ----------
    rate : float, callable or tuple
        The first step tried is `-rate · DJ`. After it, the line search sets the lengths.
    memory : int
        How many past steps shape the next.
    joint : bool
        Move all the functions at once, which is usually much faster. The memory is cleared whenever
        a function's basis grows. Otherwise an iteration gives each function in turn `memory` steps.
    """

    rate: Rate = 1.0
    memory: int = 10
    joint: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", as_rate(self.rate))
        object.__setattr__(self, "memory", count("memory", self.memory, most=1000))
        if not isinstance(self.joint, bool | np.bool_):
            raise InputError(f"joint must be True or False; received {self.joint!r}")

    def run(self, trace: Trace) -> None:
        every = list(range(len(trace.iterate.functions)))
        rate_at = schedules(self.rate, len(every))
        lengths: dict[int, float] = {}
        while True:
            before = iterate = trace.iterate
            rates = [positive("rate", schedule(trace.iteration)) for schedule in rate_at]
            together = self.joint or len(every) == 1
            for group in [every] if together else [[index] for index in every]:
                search = _Search([iterate.block(i) for i in group], [rates[i] for i in group])
                search.run(self.memory, lengths.get(group[0]), trace if together else None)
                iterate, lengths[group[0]] = search.accepted.iterate, search.length
            if not iterate.cost < before.cost:
                return trace.end("converged", "no step along the gradient lowers the cost")
            if not together:
                trace.record(iterate)


@dataclass
class _Visit:
    """A point in SciPy's variables. The slope is None where the bases cannot hold the gradient."""

    position: Array
    iterate: Iterate
    slope: Array | None = None


@dataclass
class _Search:
    """One call of SciPy's L-BFGS, on the moves of some functions within their present bases."""

    blocks: list[Block]
    rates: list[float]
    length: float = 0.0
    """Of the last step taken, in the metric that the rates define."""
    ended: bool = field(default=False, init=False)

    def run(self, memory: int, length: float | None, trace: Trace | None) -> None:
        """Record every step in `trace`, or without one take at most `memory` steps."""
        from scipy.optimize import minimize

        gradients = [_gradient(block) for block in self.blocks]
        sizes = [len(gradient) for gradient in gradients]
        self.cuts, roots = np.cumsum(sizes)[:-1], np.repeat(np.sqrt(self.rates), sizes)
        # SciPy's first step has unit length, so the unit is made the step that is wanted. One
        # whose gain is lost in rounding would look like convergence.
        steepness = _norm(roots * np.concatenate(gradients))
        shortest = steepness and 1e4 * EPS * abs(self.blocks[0].cost) / steepness
        self.unit = max(length or steepness, shortest)
        self.scale, self.trace = self.unit * roots, trace
        slope = self.scale * np.concatenate(gradients)
        self.accepted = self.tried = _Visit(np.zeros(len(slope)), self.blocks[0].iterate, slope)
        steps = memory if trace is None else math.inf
        limits = {"maxiter": steps, "maxfun": math.inf, "maxls": 60, "ftol": 0, "gtol": 0}
        # SciPy lengthens a slope at most 1e10 times, so it gets the cost in units in which the
        # slope is near one. A power of four changes no digit.
        exponent = -2 * (math.frexp(_norm(slope))[1] // 2)
        minimize(
            lambda position: tuple(np.ldexp(part, exponent) for part in self._evaluate(position)),
            self.accepted.position,
            jac=True,
            method="L-BFGS-B",
            callback=self._accept,
            options={"maxcor": memory, **limits},
        )
        if self.ended:
            raise StopIteration

    def _evaluate(self, position: Array) -> tuple[float, Array]:
        base = self.accepted
        assert base.slope is not None
        move, cost = position - base.position, base.iterate.cost
        forecast = float(base.slope @ move)
        if not (forecast < -EPS * abs(cost) / 16 and np.isfinite(move).all()):
            self.tried = base
            return cost, base.slope
        iterate = self._move(np.split(self.scale * position, self.cuts))
        self.tried = _Visit(position.copy(), iterate)
        if iterate.cost < cost and (slope := self._slope(iterate, move)) is not None:
            return iterate.cost, slope
        # The line search will reject this point, so a parabola's slope saves paying for a gradient.
        rise = iterate.cost - cost if 0 <= iterate.cost - cost < -4 * forecast else -4 * forecast
        return cost + rise, base.slope * (2 * rise / forecast - 1)

    def _move(self, steps: list[Array]) -> Iterate:
        if len(steps) == 1:
            return self.blocks[0].move(steps[0])
        moved = (
            Function(block.basis, block.function.coordinates + step, block.function.offset)
            for block, step in zip(self.blocks, steps, strict=True)
        )
        return self.blocks[0].iterate.run.iterate(tuple(moved))

    def _slope(self, iterate: Iterate, move: Array) -> Array | None:
        try:
            blocks = [iterate.block(block.index) for block in self.blocks]
        except SizeLimitError:
            return None
        gradient = np.concatenate([block.gradient() for block in blocks])
        if not np.isfinite(gradient).all():
            return None
        pairs = list(zip(self.blocks, blocks, strict=True))
        if all(old.basis is new.basis for old, new in pairs):
            self.tried.slope = self.scale * gradient
            return self.tried.slope
        # A basis has grown. The line search needs only the slope along its line, and if it stops
        # here the search starts afresh in the new bases.
        steps = np.split(self.scale * move, self.cuts)
        line = [
            Function(a.basis, s).in_basis(b.basis).coordinates
            for s, (a, b) in zip(steps, pairs, strict=True)
        ]
        return move * (gradient @ np.concatenate(line) / (move @ move))

    def _accept(self, _position: Array) -> None:
        if not self.tried.iterate.cost < self.accepted.iterate.cost:
            raise StopIteration
        self.length = self.unit * _norm(self.tried.position - self.accepted.position)
        self.accepted = self.tried
        if self.trace is not None:
            self.ended = True  # SciPy swallows the StopIteration by which the trace ends the run
            self.trace.record(self.accepted.iterate)
            self.ended = False
        if self.accepted.slope is None:
            raise StopIteration


def _gradient(block: Block) -> Array:
    gradient = block.gradient()
    if not math.isfinite(gradient @ gradient):
        raise StepError(f"the gradient of function {block.index + 1} is not finite")
    return gradient


def _zero(block: Block) -> Function:
    return Function(block.basis, np.zeros(block.basis.size))


def _norm(vector: Array) -> float:
    return math.sqrt(vector @ vector)


def _as_decay(name: str, value: object) -> float:
    if not 0 <= (decay := number(name, value)) < 1:
        raise InputError(f"{name} must be at least 0 and below 1; received {value!r}")
    return decay
