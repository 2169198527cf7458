"""Run asv and pytest-benchmark on this environment's lqk, and read their results."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from asv.config import Config
from asv.environment import ExistingEnvironment
from asv.results import Results, get_filename

from benchmarks.bench import scaling
from benchmarks.machine import KEEP_MEMORY, ONE_THREAD, ROOT
from benchmarks.probe import Probe, interleave
from benchmarks.regress.builds import BuildError, resolve
from benchmarks.workloads import Workload

MACHINE = "ci"  # in place of the host name, which asv would publish
# Forking spares each benchmark the start of Python and numba, but is safe only on Linux.
LAUNCH = "forkserver" if sys.platform == "linux" else "spawn"
FIGURES = {"time_call": "seconds", "peakmem_process": "process_bytes"}
RAN = (0, 2)  # asv's 2 means that some benchmarks failed, which the results show
RETRIES, ROUNDS = 2, 4


def _python(*args: str | Path, check: bool = False) -> int:
    command = [sys.executable, "-m", *map(str, args)]
    environment = os.environ | ONE_THREAD | KEEP_MEMORY
    return subprocess.run(command, cwd=ROOT, env=environment, check=check).returncode


def run_suites(workloads: Sequence[Workload], history: str | None) -> pd.DataFrame:
    """Run the workloads at their sizes, and return one row a figure. NaN marks a crash.

    The results join asv's history under HEAD. So do those of the commits in the range `history`,
    which asv builds in an environment of its own.
    """
    describe = [sys.executable, "-m", "asv", "machine", "--machine", MACHINE, "--yes"]
    subprocess.run(describe, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    run = ["asv", "run", "--machine", MACHINE, "--launch-method", LAUNCH, "--show-stderr"]
    for workload in workloads:
        run += ["--bench", rf"\.{workload.suite}\..*\(({'|'.join(map(str, workload.sizes))})\)"]
    # Old commits may lack a feature, and asv's site shows the gap.
    if history and _python(*run, "--skip-existing-successful", history) not in RAN:
        raise BuildError(f"asv could not run the commits {history}")

    config, head = Config.load(ROOT / "asv.conf.json"), resolve("HEAD")
    environment = ExistingEnvironment(config, "same", {}, {})
    path = ROOT / config.results_dir / get_filename(MACHINE, head, environment.name)
    if _python(*run, "--python=same", "--record-samples", "--set-commit-hash", head) not in RAN:
        raise BuildError("asv could not run the suites")
    results, rows = Results.load(str(path)), []
    for workload in workloads:
        tracked = {f"track_{name}": name for name in ("bytes", *workload.errors, *workload.counts)}
        for method, figure in (FIGURES | tracked).items():
            key, sizes = f"workloads.{workload.suite}.{method}", [list(map(str, workload.sizes))]
            values = results.get_result_value(key, sizes)
            if figure == "seconds":  # noise only adds time, so the least beats asv's median
                values = [each and min(each) for each in results.get_result_samples(key, sizes)]
            rows += [
                (workload.name, figure, *pair) for pair in zip(workload.sizes, values, strict=True)
            ]
    table = pd.DataFrame(rows, columns=["workload", "figure", "size", "value"])
    return table.astype({"value": float})


def retime_misses(workloads: Sequence[Workload], results: pd.DataFrame) -> None:
    """Where a time grows faster than claimed, sample both sizes again and keep the least of all."""
    for workload in (each for each in workloads if each.linear):
        own = (results.workload == workload.name) & (results.figure == "seconds")
        for _ in range(RETRIES):
            growths = scaling.tenfold_growths(scaling.series(results, workload.name, "seconds"))
            missed = [span for span, growth in growths.items() if growth > scaling.TENFOLD_LIMIT]
            if not (sizes := sorted({size for span in missed for size in span})):
                break
            print(f"{workload.name} may not be linear: timing {sizes} again", flush=True)
            with Probe(ROOT) as probe:
                samples = interleave([(probe, workload.name, size) for size in sizes], ROUNDS)
            for size, seconds in zip(sizes, samples, strict=True):
                row = own & (results["size"] == size)
                results.loc[row, "value"] = min(results.value[row].item(), *seconds)


def run_hot(workloads: Sequence[Workload]) -> tuple[pd.DataFrame, bool]:
    """Return pytest-benchmark's table for the hot routines, and whether all of them ran."""
    names = [f"{workload.name}-" for workload in workloads if workload.hot]
    if not names:
        return pd.DataFrame(), True
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "hot.json")  # holds the host name, so it is not kept
        options = ("-q", "--benchmark-quiet", f"--benchmark-json={path}", "-k", " or ".join(names))
        path.touch()
        status = _python("pytest", "benchmarks/hot.py", *options)
        cases = json.loads(path.read_text(encoding="utf-8") or "{}").get("benchmarks", [])
    rows = [
        {"routine": case["param"], "rounds": case["stats"]["rounds"]}
        | {f"{name}_seconds": case["stats"][name] for name in ("min", "median", "iqr")}
        for case in cases
    ]
    return pd.DataFrame(rows), status == 0


def publish_history() -> Path:
    """Build asv's site, and return its folder."""
    _python("asv", "publish", "--no-pull", check=True)
    return ROOT / Config.load(ROOT / "asv.conf.json").html_dir
