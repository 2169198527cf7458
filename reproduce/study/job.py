"""What Hydra's launcher runs: one problem, solver and seed, at each rate that the cache lacks."""

from __future__ import annotations

import os
import signal
import sys
import textwrap
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from lqk.reports.workers import one_thread

from ..provenance import cpu
from ..running import short_traceback
from .cache import Record, Store
from .plan import Run, Study
from .sources import foreign_packages, own_code, watching


@dataclass(frozen=True)
class Task:
    """A sweep's task function. It carries the settings, so that later edits cannot reach a job."""

    study: Study
    pending: dict[tuple[str, str, int], list[tuple[Run, str]]]
    """For each problem, solver and seed, the runs to make and their keys."""
    cache: Store
    scratch: Path
    """Belongs to this command alone. It gets the crashes, which are never cached."""
    import_paths: list[str]
    code: str
    command: int
    """The process that launches the jobs."""

    @property
    def crashes(self) -> Store:
        return Store(self.scratch / "crashes")

    def marker(self, key: str) -> Path:
        """Return the file that says that a run was begun."""
        return self.scratch / f"{key}.begun"

    def __call__(self, config: DictConfig) -> None:
        if os.getppid() == self.command:
            _follow(self.command)
        from .measure import Bench

        problem, solver, seed = cell = config.problems[0], config.solvers[0], config.seeds[0]
        runs = [(run, key) for run, key in self.pending[cell] if run.rate in config.rates]
        foreign = foreign_packages(self.study.recipe(runs[0][0]))
        watch: Any = watching(self.import_paths) if foreign else nullcontext({})
        bench, began, machine, crashed = None, time.perf_counter(), cpu(), 0
        with one_thread(), watch as files:
            for run, key in runs:
                self.marker(key).touch()
                try:
                    if own_code() != self.code:
                        raise RuntimeError("the job's lqk or libraries differ from the command's")
                    recipe = self.study.recipe(run)
                    bench = bench or Bench(recipe)
                    record = bench.measure(recipe)
                except (Exception, SystemExit) as error:
                    self.crashes.put(key, crash(_summary(error), short_traceback(error)))
                    crashed += 1
                else:
                    self.cache.put(key, {**record, "files": dict(files), "cpu": machine})
        outcome = f"{crashed} CRASHED" if crashed else f"{time.perf_counter() - began:.1f} s"
        print(f"  {problem}, {solver}, seed {seed}: {outcome}", file=sys.stderr, flush=True)


def crash(message: str, details: str = "") -> Record:
    """Return the record of a run that gave no result."""
    return {"status": "crashed", "message": message, "error": details or message}


def _summary(error: BaseException) -> str:
    return textwrap.shorten(f"{type(error).__name__}: {error}", 300, placeholder=" …")


@cache
def _follow(command: int) -> None:
    """Leave Ctrl-C to the command, and end with it even if it is killed."""

    def wait() -> None:
        while os.getppid() == command:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
