"""Progress of a long loop, shown from whichever process runs it."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 5.0


def reporter(label: str, total: int) -> Callable[[int], None]:
    """Return a function to call with the count done, which prints it once every few seconds."""
    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            print(f"  {label}: {done} of {total}", file=sys.stderr, flush=True)
            last = time.monotonic()

    return report


def progress(items: Collection[T], label: str) -> Iterator[T]:
    """Yield the items, and print how many are done once every few seconds."""
    report = reporter(label, len(items))
    for done, item in enumerate(items):
        report(done)
        yield item


@contextmanager
def heartbeat(waiting: Callable[[], str]) -> Iterator[None]:
    """Say now and then what is still to finish, since not all long work reports for itself."""
    done, start = threading.Event(), time.monotonic()

    def beat() -> None:
        while not done.wait(3 * _QUIET_SECONDS):
            line = f"  {time.monotonic() - start:.0f} s; still to finish: {waiting()}"
            print(line, file=sys.stderr, flush=True)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
