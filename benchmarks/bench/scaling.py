"""How a cost grows with size. Each function takes a series of costs indexed by increasing size."""

from math import nan

import numpy as np
import pandas as pd

TENFOLD_LIMIT = 12.0


def exponent(costs: pd.Series) -> float:
    """Fit ``cost ~ size ** exponent`` to the three largest sizes, where overheads matter least."""
    last = costs[costs > 0].tail(3)
    return np.polyfit(np.log(last.index), np.log(last), 1)[0] if len(last) > 1 else nan


def tenfold_growth(costs: pd.Series) -> tuple[float, str]:
    """Return the largest factor by which ten times the size raises the cost, and where.

    Each size is compared with the next that is at least ten times as large, since noise swamps
    shorter spans. With no such pair the factor is NaN.
    """
    growths = []
    for small, cost in costs.items():
        if len(later := costs[costs.index >= 10 * small]):
            large = later.index[0]
            factor = (later[large] / cost) ** (1 / np.log10(large / small))
            growths.append((float(factor), f"{small:,} to {large:,}"))
    return max(growths, default=(nan, ""))


def crossovers(first: pd.Series, second: pd.Series) -> list[float]:
    """Return the sizes at which two costs change places, by log-log interpolation."""
    gap = np.log(first / second).dropna()
    sizes, gaps = np.log(gap.index), gap.to_numpy()
    return [
        float(np.exp(sizes[i] + (sizes[i + 1] - sizes[i]) * gaps[i] / (gaps[i] - gaps[i + 1])))
        for i in np.flatnonzero(np.diff(gaps > 0))
    ]
