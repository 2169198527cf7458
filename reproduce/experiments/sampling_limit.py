"""R is an intensity: samples h apart with covariance R / h converge to the continuous record."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

import lqk
from lqk import checks
from lqk.checks import InputError
from lqk.linear import smooth_record

from ..experiment import Claim, Figure, Line, Outcome, Panel
from .talk_tools import Matrices, gap, record

PLAIN, HALVED, MISREAD = "R / h", "R / h, doubled at the ends", "R"


def run(system: Callable[..., lqk.LinearSystem], horizon: list, interval_counts: list) -> Outcome:
    counts = sorted({checks.count("interval_counts", c, most=100_000) for c in interval_counts})
    if len(counts) < 2:
        raise InputError("interval_counts must hold at least two different counts")
    model, (t0, T) = system(), checks.horizon(horizon)
    m, rows = Matrices.of(model), []
    for count in counts:
        times, h = np.linspace(t0, T, count + 1), (T - t0) / count
        limit = smooth_record(model, times, lambda t: record(t, len(m.H)))
        spans = {
            PLAIN: np.full(count + 1, h),
            HALVED: np.convolve(np.diff(times), [0.5, 0.5]),
            MISREAD: np.ones(count + 1),
        }
        for name, span in spans.items():
            posterior = lqk.smooth(
                model, times, record(times, len(m.H)), noise=m.R / span[:, None, None]
            )
            gaps = {
                "mean": gap(posterior.mean, limit.mean),
                "covariance": gap(posterior.cov, limit.cov),
            }
            rows.append({"sample covariance": name, "h": h, **gaps})

    table = pd.DataFrame(rows)
    finest = np.log(table.set_index("sample covariance")).groupby(level=0).tail(2)
    changes = finest.groupby(level=0).diff().dropna()
    return Outcome(
        notes=[
            "The talk's R is the intensity of white noise, not the covariance of one sample. "
            "Samples h apart with covariance R / h converge to the continuous record, at second "
            "order once the two end samples count for half an interval. Samples with covariance R "
            "do not: ever more of them pin the state down."
        ],
        tables={"gaps": table},
        claims=[
            *(
                Claim.near(
                    f"With covariance {name}, the {part} converges: order",
                    changes[part][name] / changes.h[name],
                    order,
                    atol=0.05,
                )
                for name, order in ((PLAIN, 1), (HALVED, 2))
                for part in ("mean", "covariance")
            ),
            Claim.at_least(
                "With covariance R, the mean does not: relative gap at the least h",
                np.exp(finest["mean"][MISREAD].iloc[-1]),
                0.1,
            ),
        ],
        figures=[
            Figure(
                "gaps",
                "Sampled data against the continuous record",
                [
                    Panel(
                        [Line("gaps", "h", part, hue="sample covariance", markers=True)],
                        title=f"Smoothed {part}",
                        xlabel="time between samples, h",
                        ylabel="relative gap",
                        xscale="log",
                        yscale="log",
                    )
                    for part in ("mean", "covariance")
                ],
                shared_legend=True,
            )
        ],
    )
