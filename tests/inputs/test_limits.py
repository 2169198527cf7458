"""Input just past a stated limit is refused before it takes much memory or time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.inputs.oversized import CALLS


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_each_limit_is_enforced_and_stated():
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-W", "error", "-m", "tests.inputs.oversized"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space
        capture_output=True,
        encoding="utf-8",
    )
    outcomes = done.stdout.splitlines()
    assert len(outcomes) == len(CALLS), done.stdout + done.stderr
    stated = r"\t(Input|SizeLimit)Error\t.*(limit|at most|must be from|must be one of)"
    assert [line for line in outcomes if not re.search(stated, line)] == []
