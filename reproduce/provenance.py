"""What a run was made with. Nothing here names the machine or its user."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import lqk


def _git(root: Path, *args: str) -> str:
    # Inside a git hook, these variables point at another repository.
    environment = {name: v for name, v in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "--no-optional-locks", "-C", str(root), *args]
    return subprocess.check_output(
        command, env=environment, text=True, stderr=subprocess.DEVNULL
    ).strip()


def commit() -> str | None:
    """Return the commit of lqk itself, with "-dirty" after local edits, or None if unknown."""
    root = Path(lqk.__file__).resolve().parent.parent
    if (root / ".git").exists() and (root / "reproduce").is_dir():
        try:
            edited = _git(root, "status", "--porcelain", "--untracked-files=no")
            return _git(root, "rev-parse", "HEAD") + ("-dirty" if edited else "")
        except (OSError, subprocess.CalledProcessError):
            return None
    origin = metadata.distribution("lqk").read_text("direct_url.json")
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")


@cache
def cpu() -> str:
    """Return the processor's model."""
    linux = Path("/proc/cpuinfo")
    if linux.exists() and (found := re.search(r"model name\s*: (.+)", linux.read_text())):
        return found[1]
    import cpuinfo  # takes a second, in a process of its own

    return str(cpuinfo.get_cpu_info().get("brand_raw") or platform.machine())


def manifest(command: str, **facts: Any) -> dict[str, Any]:
    """Return the manifest of a run, with any further facts, such as its seed."""
    required = [line for line in metadata.requires("lqk") or () if "extra" not in line]
    names = ["lqk", *(re.split(r"[^\w.-]", line)[0] for line in required)]
    return {
        "command": command,
        **facts,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit(),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu(),
        "cores": os.cpu_count(),
        "packages": {name: metadata.version(name) for name in names},
    }
