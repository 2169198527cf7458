"""Time the sides of a contest against each other, and judge the ratios."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, nan
from timeit import Timer

from benchmarks.peers import Comparison, Entrant

ROUNDS = 5
SAMPLE_SECONDS = 0.03  # a quick call is repeated to fill a sample this long
SIDE_SECONDS = 2.0  # a side that has used this much stops after its second round


@dataclass(frozen=True)
class Row:
    """Our result beside one peer's. The ratio is the peer's time over ours."""

    comparison: str
    verdict: str
    peer: str = ""
    ratio: float = nan
    target: float = nan
    our_seconds: float = nan
    peer_seconds: float = nan
    our_error: float = nan
    peer_error: float = nan
    tolerance: float = nan
    job: str = ""

    @property
    def failed(self) -> bool:
        return self.verdict.startswith(("FAILED", "MISSED"))


def judge(ratio: float, target: float, ours_accurate: bool, peer_accurate: bool) -> str:
    """Word the outcome against one peer. A NaN target means that there is none."""
    if not ours_accurate:
        return "FAILED: our error is over the tolerance"
    if not peer_accurate and not ratio >= target:
        return f"not comparable: peer is {'faster but ' if ratio < 1 else ''}less accurate"
    if ratio < target:
        return "MISSED target, LOSS" if ratio < 1 else "MISSED target"
    outcome = "LOSS" if ratio < 1 else "met" if ratio >= target else "win"
    return outcome if peer_accurate else f"{outcome}, peer less accurate"


def race(comparison: Comparison, clock: Callable[[], float]) -> Iterator[Row]:
    """Warm every side up, time them in interleaved rounds, and compare their best times."""
    contest = comparison.setup()
    given = [contest.ours, *contest.peers.values()]
    sides = [side if isinstance(side, Entrant) else Entrant(side) for side in given]
    targets = comparison.target
    if not isinstance(targets, Mapping):
        targets = {} if targets is None else dict.fromkeys(contest.peers, targets)
    if unknown := set(targets) - set(contest.peers):
        raise ValueError(f"target names {sorted(unknown)}, which are not among the peers")

    errors, samples = [], []
    for side in sides:
        start = clock()
        result = side.call()
        samples.append([clock() - start] if side.once else [])
        errors.append(float(contest.error(side.read(result))))
    for done in range(ROUNDS):
        for side, seconds in zip(sides, samples, strict=True):
            if side.once or (done >= 2 and sum(seconds) > SIDE_SECONDS):
                continue
            calls = ceil(SAMPLE_SECONDS / max(min(seconds), 1e-6)) if seconds else 1
            seconds.append(Timer(side.call, timer=clock).timeit(calls) / calls)

    ours = min(samples[0])
    for peer, seconds, error in zip(contest.peers, samples[1:], errors[1:], strict=True):
        ratio, target = min(seconds) / ours, targets.get(peer, nan)
        yield Row(
            comparison=comparison.name,
            verdict=judge(
                ratio, target, errors[0] <= contest.tolerance, error <= contest.tolerance
            ),
            peer=peer,
            ratio=ratio,
            target=target,
            our_seconds=ours,
            peer_seconds=min(seconds),
            our_error=errors[0],
            peer_error=error,
            tolerance=contest.tolerance,
            job=comparison.job,
        )
