"""Scratch repositories, in which the gate's commands run as a user would run them."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.machine import ROOT

TOY_PROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "lqk"
version = "0"
[tool.setuptools]
packages = ["lqk"]
"""
TOY_LIBRARY = """
import time

def solve(size):
    time.sleep(0.01)
    scratch = bytearray(100 * size)
    return {"error": 1e-9, "passes": 100}
"""
TOY_WORKLOADS = """
import lqk
from benchmarks.workloads import Case, workload

@workload(sizes=(100, 1000), gate=(1000,), unit="points", errors={"error": 1e-12},
          counts=("passes",), linear=True, hot=True)
def solve(size):
    return Case(lambda: lqk.solve(size), lambda result: result)
"""


@dataclass(frozen=True)
class Scratch:
    root: Path

    def git(self, *args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *args]
        subprocess.run(command, cwd=self.root, check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Change something")

    def edit(self, path, old, new):
        text = (self.root / path).read_text(encoding="utf-8")
        assert old in text
        (self.root / path).write_text(text.replace(old, new), encoding="utf-8")

    def run(self, command, *args):
        """Return the exit status and the output of ``python -m benchmarks.COMMAND``."""
        done = subprocess.run(
            [sys.executable, "-m", f"benchmarks.{command}", *args],
            cwd=self.root,
            # An edit within a second that keeps a file's length would go unseen by the cache.
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout + done.stderr


def toy(root):
    """Make a one-commit repository with the real gate around a three-line library."""
    skipped = shutil.ignore_patterns("__pycache__", "baseline.json")
    shutil.copytree(ROOT / "benchmarks", root / "benchmarks", ignore=skipped)
    for area in [*root.glob("benchmarks/workloads/[a-z]*"), *root.glob("benchmarks/peers/[a-z]*")]:
        area.unlink()
    (root / "lqk").mkdir()
    (root / "lqk/__init__.py").write_text(TOY_LIBRARY)
    (root / "benchmarks/workloads/toy.py").write_text(TOY_WORKLOADS)
    (root / "pyproject.toml").write_text(TOY_PROJECT)
    (root / ".gitignore").write_text(".asv\noutputs\n")
    scratch = Scratch(root)
    scratch.git("init")
    scratch.commit()
    return scratch


def clone(root):
    """Clone this repository's HEAD."""
    subprocess.run(["git", "clone", "-q", ROOT, root], check=True)
    return Scratch(root)
