"""Progress of a long loop, shown from whichever process runs it."""

from __future__ import annotations

import sys
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 5.0


def progress(items: Collection[T], label: str) -> Iterator[T]:
    """Yield the items, and print how many are done once every few seconds."""
    last = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last > _QUIET_SECONDS:
            print(f"  {label}: {done} of {len(items)}", file=sys.stderr, flush=True)
            last = time.monotonic()
        yield item
