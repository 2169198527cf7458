"""The committed record of the accepted baseline.

A clone cannot tell where the last submission ended, and may hold a single commit. The record can
only get worse through `accept`, so comparing with it covers every commit since.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from benchmarks import discovery
from benchmarks.machine import ROOT
from benchmarks.probe import Reading
from benchmarks.regress.builds import BuildError

PATH = ROOT / "benchmarks" / "baseline.json"


@dataclass(frozen=True)
class Entry:
    """A case's accepted figures, and the reason for each time that they were let get worse."""

    figures: dict[str, float] = field(default_factory=dict)
    accepted: list[str] = field(default_factory=list)
    slowdown: float = 1.0
    """The product of the accepted ratios of times, which unlike times suit any machine."""

    def accept(self, reading: Reading, reason: str, slowdown: float | None) -> "Entry":
        """Take a reading as it is, better or worse, and note why."""
        return Entry(reading.figures, [*self.accepted, reason], slowdown or self.slowdown)


Record = dict[str, Entry]


def parse(text: str | None) -> Record:
    try:
        return {key: Entry(**entry) for key, entry in json.loads(text or "{}").items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise BuildError(f"{PATH.relative_to(ROOT)} is damaged: {error}") from None


def load() -> Record:
    return parse(PATH.read_text(encoding="utf-8") if PATH.exists() else None)


def save(record: Record) -> None:
    entries = {key: asdict(entry) for key, entry in record.items()}
    PATH.write_text(json.dumps(entries, indent=2, sort_keys=True) + "\n", encoding="utf-8")


def tighten(record: Record, readings: Iterable[Reading], patterns: Sequence[str]) -> Record:
    """Add new cases, drop removed ones and keep each figure's best, so small losses add up."""
    updated = {key: entry for key, entry in record.items() if not discovery.selected(key, patterns)}
    for reading in readings:
        old = record.get(reading.key, Entry())
        best = {name: min(new, old.figures.get(name, new)) for name, new in reading.figures.items()}
        updated[reading.key] = replace(old, figures=best)
    return updated
