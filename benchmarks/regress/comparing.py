"""Set this tree beside its base: the record, or a commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from benchmarks import discovery
from benchmarks.machine import ROOT
from benchmarks.probe import Reading
from benchmarks.regress import builds, record, survey
from benchmarks.regress.record import Entry, Record
from benchmarks.regress.verdicts import Row, judge


@dataclass
class Comparison:
    """This tree's readings, and their verdicts. `notes` say what could not be compared."""

    against: str
    readings: list[Reading] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    slowdowns: dict[str, float] = field(default_factory=dict)
    """For each case that was timed, the `Entry.slowdown` that would accept its time."""


def compare(
    current: Record, revision: str | None, patterns: Sequence[str], *, timed: bool
) -> Comparison:
    """Measure this tree against the commit `revision`, or else against the `current` record."""
    result, earlier = Comparison("the recorded baseline"), current
    survey.require_import(ROOT, "this tree")
    if revision or timed:
        commit = builds.resolve(revision) if revision else builds.last_change(record.PATH)
        name = commit[:8]
        result.against = name if revision else f"{result.against}, with times from {name}"
        site = builds.build(commit)
        survey.require_import(site, f"the base {name}")
        earlier = record.parse(builds.file_at(commit, record.PATH))
        if builds.same_library(commit):
            result.notes.append(
                f"This tree's library is that of {name}, so it was measured against itself. "
                "To look for a slowdown that is already there, name an earlier base."
            )
    # Where today's workload cannot run on the base, what was recorded there still holds.
    base = {key: dict(entry.figures) for key, entry in (earlier if revision else current).items()}
    measured: dict[str, dict[str, float]] = {}
    if revision:
        measured = {r.key: r.figures for r in survey.read(site, name, patterns) if not r.crash}
        base |= measured

    result.readings = survey.read(ROOT, "this tree", patterns)
    working = [reading for reading in result.readings if not reading.crash]
    seconds = survey.times(site, working) if timed else {}
    if revision or timed:
        ran = set(seconds if timed else measured)
        missed = [reading.key for reading in working if reading.key not in ran]
        if not ran and any(key in earlier for key in missed):
            raise builds.BuildError(f"the base {name} runs none of its own workloads")
        if missed:
            result.notes.append(f"Not measured on {name}, where they fail: {', '.join(missed)}.")

    for reading in result.readings:
        key = reading.key
        before, was, now = base.pop(key, {}), earlier.get(key, Entry()), current.get(key, Entry())
        accepted = dict(now.figures) if now.accepted != was.accepted else {}
        if key in seconds:
            before["seconds"], head = seconds[key]
            reading = replace(reading, figures={**reading.figures, "seconds": head})
            result.slowdowns[key] = was.slowdown * head / before["seconds"]
            if accepted:
                accepted["seconds"] = before["seconds"] * now.slowdown / was.slowdown
        result.rows += judge(reading, before, accepted)
    crashed = {reading.name for reading in result.readings if reading.crash}
    result.rows += [
        Row(key, "", None, None, "removed")
        for key in base
        if discovery.selected(key, patterns) and key.partition(".")[0] not in crashed
    ]
    return result
