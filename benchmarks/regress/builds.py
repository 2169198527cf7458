"""Turn a commit into a folder from which its lqk can be imported."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.machine import ROOT

BUILDS = ROOT / ".asv" / "gate"


class BuildError(Exception):
    """There is nothing to measure. This is not a regression."""


def run(*command: str | Path, failure: str) -> str:
    """Run a command in the checkout and return its output."""
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"{failure}\n{done.stderr}".strip())
    return done.stdout.strip()


def resolve(revision: str) -> str:
    """Return the hash of a commit."""
    failure = (
        f"{revision!r} is not a commit of this clone. Fetch it, or name no base to compare "
        "with the recorded baseline."
    )
    name = f"{revision}^{{commit}}"
    return run("git", "rev-parse", "--verify", "-q", "--end-of-options", name, failure=failure)


def last_change(path: Path) -> str:
    """Return the last commit that changed a file, or HEAD if none did."""
    found = run("git", "log", "-1", "--format=%H", "--", path, failure="git log failed")
    return found or resolve("HEAD")


def same_library(commit: str) -> bool:
    """Tell whether the working tree's `lqk` folder is as it was at a commit."""
    return not run("git", "diff", "--name-only", commit, "--", "lqk", failure="git diff failed")


def file_at(commit: str, path: Path) -> str | None:
    """Return a file's text at a commit, or None if it was not there."""
    name = f"{commit}:{path.relative_to(ROOT).as_posix()}"
    try:
        return run("git", "show", name, failure="")
    except BuildError:
        return None


def build(commit: str) -> Path:
    """Install a commit without its dependencies. The folder is kept, with what numba compiles."""
    site = BUILDS / commit
    if not site.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        failure = f"the base {commit[:8]} does not build"
        with TemporaryDirectory(dir=BUILDS) as scratch:
            source, target = Path(scratch, "lqk.tar.gz"), Path(scratch, "site")
            run("git", "archive", "--prefix=lqk/", "-o", source, commit, failure=failure)
            install = (sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable)
            run(*install, "--no-deps", "--target", target, source, failure=failure)
            target.rename(site)
    return site
