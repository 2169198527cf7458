"""Hand the runs that the cache lacks to one of Hydra's launchers.

This does what a sweeper plugin does. `@hydra.main` is not used, since it fails on Python 3.14.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from lqk.checks import InputError

from ..configuration import Arguments, plain_errors, quoted
from .cache import Record, Store, key
from .job import Task, crash
from .plan import Run, Study
from .sources import foreign_packages, own_code

_DIED = "Its process died, or was ended for its time or memory."
_MOST_DEATHS = 3  # of one job, before its other rates are given up too


class Sweep:
    """The runs of one command. `scratch` is an empty folder for the launcher's files."""

    def __init__(self, study: Study, arguments: Arguments, scratch: Path) -> None:
        self.study, self.arguments, self.scratch = study, arguments, scratch.resolve()
        self.cache = Store((study.output_dir / ".lqk" / "cache").resolve())
        self.keys: dict[Run, str] = {}
        self.computed = 0
        importlib.invalidate_caches()

    def complete(self, runs: Sequence[Run], stage: str) -> None:
        """Make each run that is not in the cache."""
        paths = self.arguments.import_paths()
        self.keys |= {run: key(self.study.recipe(run), paths) for run in runs}
        cached = self.cache.get(self.keys[run] for run in runs)
        missing = [run for run in runs if self.keys[run] not in cached]
        print(f"{stage}: {len(runs)} runs, {len(runs) - len(missing)} cached", file=sys.stderr)
        self.computed += len(missing)
        self._refuse_bad_settings(missing)
        task = Task(self.study, {}, self.cache, self.scratch, paths, own_code(), os.getpid())
        for run in missing:
            task.pending.setdefault(run[:3], []).append((run, self.keys[run]))

        while missing:
            if (error := self._launch(task, missing)) is None:
                return
            # A process died and took others with it. Only running them apart tells whose it was.
            missing = self._unfinished(task, missing)
            begun = {run[:3] for run in missing if task.marker(self.keys[run]).exists()}
            if missing and not begun:
                raise OSError(f"the launcher could not run the jobs: {error}")
            for cell in sorted(begun):
                self._run_alone(task, [run for run in missing if run[:3] == cell])
            missing = [run for run in missing if run[:3] not in begun]

    def records(self, runs: Sequence[Run]) -> dict[Run, Record]:
        """Return the record of each completed run, as the user's files now stand."""
        names = [self.keys[run] for run in runs]
        found = Store(self.scratch / "crashes").get(names) | self.cache.get(names)
        stale = crash("A file that it reads changed during the study. Repeat the command.")
        return {run: found.get(self.keys[run], stale) for run in runs}

    def _refuse_bad_settings(self, runs: Sequence[Run]) -> None:
        """Try lqk's own problems and solvers here. A user's code runs only in the jobs."""
        for group in ("problem", "solver"):
            for name, run in {getattr(run, group): run for run in runs}.items():
                from .measure import make_problem, make_solver

                recipe = self.study.recipe(run)
                try:
                    if not foreign_packages(recipe[group]):
                        (make_problem if group == "problem" else make_solver)(recipe)
                except (InputError, ImportError) as error:
                    raise InputError(f"{group} {name}: {error}") from None

    def _unfinished(self, task: Task, runs: Sequence[Run]) -> list[Run]:
        names = [self.keys[run] for run in runs]
        done = task.crashes.get(names) | self.cache.get(names)
        return [run for run in runs if self.keys[run] not in done]

    def _run_alone(self, task: Task, runs: list[Run]) -> None:
        for _ in range(_MOST_DEATHS):
            if not runs or self._launch(task, runs) is None:
                return
            runs = self._unfinished(task, runs)
            if runs:
                task.crashes.put(self.keys[runs.pop(0)], crash(_DIED))
        for run in runs:
            task.crashes.put(self.keys[run], crash(f"Not tried: {_MOST_DEATHS} other rates died."))

    def _launch(self, task: Task, runs: Sequence[Run]) -> Exception | None:
        """Launch one job for each problem, solver and seed. Return the launcher's error, if any."""
        rates: dict[tuple[str, str, int], list[float]] = {}
        for run in runs:
            rates.setdefault(run[:3], []).append(run.rate)
        choice = [text for text in self.study.launch if text.startswith("launcher=")]
        jobs = [
            [
                *choice,
                f"problems=[{quoted(p)}]",
                f"solvers=[{quoted(s)}]",
                f"seeds=[{n}]",
                f"rates={r}",
            ]
            for (p, s, n), r in rates.items()
        ]
        with self._launcher(task) as (launcher, config):
            for first in range(0, len(jobs), size := config.jobs_at_once or len(jobs)):
                try:
                    returns = launcher.launch(jobs[first : first + size], initial_job_idx=first)
                except Exception as error:
                    if config.hydra.launcher._target_.endswith(".SlurmLauncher"):
                        _wait_for_slurm(self.scratch)
                    return error
                for returned in returns:
                    returned.return_value  # noqa: B018 (raises a job's own error, such as a full disk)
        return None

    @contextmanager
    def _launcher(self, task: Task) -> Iterator[tuple[Launcher, DictConfig]]:
        workers = self.study.workers
        overrides = [
            *self.study.launch,
            *self.arguments.search_path(),
            f"hydra.sweep.dir={quoted(self.scratch)}",
            f"workers={workers}",
            f"++processes={max(2, workers)}",
        ]
        with hydra.initialize_config_module("lqk.conf", job_name="compare", version_base="1.3"):
            with plain_errors("the launcher"):
                config = hydra.compose("compare", overrides, return_hydra_config=True)
                if config.hydra.callbacks:
                    raise InputError("hydra.callbacks are not run by lqk compare")
                idle: Any = Callback()
                context = HydraContext(GlobalHydra.instance().config_loader(), idle)
                launcher = Plugins.instance().instantiate_launcher(context, task, config)
            yield launcher, config


def _wait_for_slurm(scratch: Path) -> None:
    """The launcher raises at the first job that died, while the rest are still in the queue."""
    import submitit

    for path in scratch.rglob("*_submitted.pkl"):
        submitit.SlurmJob(path.parent, path.name.removesuffix("_submitted.pkl")).wait()
