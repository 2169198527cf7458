"""Teams: agents who see different things and share one cost (the paper's Example 2)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, InputError, array, count, positive
from ..descent.objective import MAX_POINTS, Objective, Pass, as_losses, as_weights
from ..rkhs import Function, Gaussian, Kernel, as_kernel, as_points
from ..rkhs.kernels import Centers


class Draws:
    """The `s` of `observes` and `cost`: one array for each noise and each earlier action."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update(arrays)

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(name, name=name, obj=self)


@dataclass(frozen=True)
class Agent:
    """One decision maker, whose action is a function of what it observes.

    Parameters
    ----------
    name : str
        The action's name in `s`.
    observes : callable
        Takes `s`, with the noises and the earlier agents' actions, and returns an array with one
        row for each draw, or a tuple of them.
    kernel : Kernel or callable, default Gaussian(1.0)
    offset : callable, optional
        A fixed function of the observation that the policy is added to, and starts from.
    penalty : float
        The weight of the policy's squared norm in the cost.
    centers : None, int or array_like
        As for `Problem`. Overrides the team's.
    """

    name: str
    observes: Callable[[Any], Any]
    _: KW_ONLY
    kernel: Kernel | Callable[[Array, Array], ArrayLike] | None = None
    offset: Callable[[Array], Array] | None = None
    penalty: float = 0.0
    centers: Centers = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise InputError(f"an agent's name must be a word such as 'u1'; received {self.name!r}")
        if not callable(self.observes):
            raise InputError(f"observes of agent {self.name} must be a function of s")
        positive(f"penalty of agent {self.name}", self.penalty, or_zero=True)


class Team(Objective):
    """Minimise the mean of `cost` over draws of the noise, with one function for each agent.

    Parameters
    ----------
    noise : mapping of str to distribution or array_like
        For each name, a frozen `scipy.stats` distribution or an array with one row for each draw.
    agents : sequence of Agent
        In the order in which they act.
    cost : callable
        Takes `s`, with all the noises and actions, and returns the cost of each draw.
    n_mc : int
        The number of draws, where no array fixes it.
    seed : int
    weights : array_like, default 1 / n_mc
        The weight of each draw.
    centers : None, int or array_like
        As for `Problem`, for every agent.
    """

    def __init__(
        self,
        noise: Mapping[str, Any],
        agents: Sequence[Agent],
        cost: Callable[[Any], ArrayLike],
        *,
        n_mc: int = 4096,
        seed: int = 0,
        weights: ArrayLike | None = None,
        centers: Centers = None,
    ) -> None:
        self.noise, self.agents, self.loss = dict(noise), tuple(agents), cost
        self.names = tuple(agent.name for agent in self.agents)
        self.draws = _draw(self.noise, n_mc, seed)
        self.size = len(next(iter(self.draws.values())))
        self.weights = as_weights(weights, self.size, 1 / self.size)
        self.penalties = tuple(float(agent.penalty) for agent in self.agents)

        known, starts = dict(self.draws), []
        for agent in self.agents:
            points = as_points(f"the observation of {agent.name}", self._observe(agent, known))
            kernel = Gaussian(1.0) if agent.kernel is None else as_kernel(agent.kernel)
            zero = kernel.zero(points, centers if agent.centers is None else agent.centers)
            starts.append(zero.with_offset(agent.offset))
            known[agent.name] = starts[-1].evaluate(points)
        self.starts = tuple(starts)
        self.start()

    def evaluate(self, functions: tuple[Function, ...]) -> Pass:
        return self._play(functions, [], [], None)

    def reevaluate(
        self, functions: tuple[Function, ...], before: Pass, index: int, values: Array
    ) -> Pass:
        points = list(before.points[: index + 1])
        return self._play(functions, points, [*before.values[:index], values], before)

    def _play(
        self,
        functions: tuple[Function, ...],
        points: list[Array],
        values: list[Array],
        before: Pass | None,
    ) -> Pass:
        """Let the remaining agents act. One who sees what it saw `before` acts as it did."""
        known = dict(self.draws)
        for index, agent in enumerate(self.agents):
            if index == len(values):
                seen = self._observe(agent, known)
                if before is not None and _same(seen, before.points[index]):
                    points.append(before.points[index])
                    values.append(before.values[index])
                else:
                    points.append(seen)
                    values.append(functions[index].evaluate(seen))
            values[index].flags.writeable = False
            known[agent.name] = values[index]
        losses = as_losses("cost", self.loss(Draws(known)), self.size)
        return Pass(tuple(points), tuple(values), losses)

    def _observe(self, agent: Agent, known: Mapping[str, Array]) -> Array:
        try:
            seen = agent.observes(Draws(known))
        except AttributeError as error:
            if not isinstance(error.obj, Draws):
                raise
            cause = (
                "who does not act before it" if error.name in self.names else "which is not defined"
            )
            raise InputError(f"agent {agent.name} observes {error.name}, {cause}") from None
        seen = np.column_stack(seen) if isinstance(seen, tuple | list) else seen
        points = np.array(seen, np.float64, order="C")
        if points.shape[:1] != (self.size,) or points.ndim > 2:
            raise InputError(
                f"observes of agent {agent.name} must return one row for each of the {self.size} "
                f"draws; received shape {points.shape}"
            )
        return points.reshape(-1) if points.size == self.size else points

    def __repr__(self) -> str:
        return f"Team(agents={list(self.names)}, noise={list(self.noise)}, {self.size} draws)"


def _same(a: Array, b: Array) -> bool:
    return a.item(0) == b.item(0) and np.array_equal(a, b)


def _draw(noise: Mapping[str, Any], n_mc: int, seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(count("seed", seed, least=0))
    given = {
        name: array(name, source) for name, source in noise.items() if not hasattr(source, "rvs")
    }
    size = count("n_mc", next((len(rows) for rows in given.values()), n_mc), most=MAX_POINTS)
    draws = {}
    for name, source in noise.items():
        draws[name] = (
            given[name] if name in given else array(name, source.rvs(size, random_state=rng))
        )
        if len(draws[name]) != size:
            raise InputError(f"noise {name} must have {size} rows; received {len(draws[name])}")
        draws[name].flags.writeable = False
    return draws
