"""The peers' table says plainly who won."""

import csv
from math import nan

import pytest

from benchmarks.peers import Contest, Entrant, comparison
from benchmarks.peers._race import judge, race
from tests.gate.scratch import toy

COMPARISONS = """
from benchmarks.peers import Contest, comparison

@comparison(target=None)
def fine():
    return Contest(lambda: 0, {"other": lambda: 0}, error=abs, tolerance=1)

@comparison(target=None)
def broken():
    import a_peer_that_is_not_installed
"""


@pytest.mark.parametrize(
    ("ratio", "target", "ours_accurate", "peer_accurate", "verdict"),
    [
        (3, 2, True, True, "met"),
        (1.5, 2, True, True, "MISSED target"),
        (0.5, 2, True, True, "MISSED target, LOSS"),
        (0.5, nan, True, True, "LOSS"),
        (3, nan, True, True, "win"),
        (3, 2, False, True, "FAILED: our error is over the tolerance"),
        (3, 2, True, False, "met, peer less accurate"),
        (0.5, 2, True, False, "not comparable: peer is faster but less accurate"),
    ],
)
def test_verdicts(ratio, target, ours_accurate, peer_accurate, verdict):
    assert judge(ratio, target, ours_accurate, peer_accurate) == verdict


def test_sides_are_warmed_up_and_interleaved():
    calls = []

    def side(seconds, error):
        def call():
            # The first call compiles.
            calls.append(seconds if seconds in calls or -seconds in calls else -seconds)
            return error

        return call

    @comparison(target={"peer": 2})
    def job():
        peers = {"peer": side(0.3, 2e-9), "slow": Entrant(side(0.7, 0), once=True)}
        return Contest(side(0.1, 1e-9), peers, error=abs, tolerance=1e-8)

    peer, slow = race(job[0], clock=lambda: sum(c if c > 0 else -10 * c for c in calls))
    assert calls == [-0.1, -0.3, -0.7, *[0.1, 0.3] * 5]
    assert (peer.ratio, slow.ratio) == pytest.approx((3, 70))
    assert (peer.our_error, peer.peer_error, peer.verdict) == (1e-9, 2e-9, "met")


def test_a_crash_fails_the_run_and_the_other_rows_are_still_written(tmp_path):
    scratch = toy(tmp_path)
    (tmp_path / "benchmarks/peers/toy.py").write_text(COMPARISONS)
    status, output = scratch.run("peers")
    assert status == 1
    assert "Hardware" in output
    with (tmp_path / "outputs/peers/peers.csv").open() as file:
        verdicts = {row["comparison"]: row["verdict"] for row in csv.DictReader(file)}
    assert verdicts["toy.broken"] == "FAILED: ModuleNotFoundError"
    assert verdicts["toy.fine"] in ("win", "LOSS")
