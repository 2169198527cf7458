"""Replace the run in a folder, all at once, and harm nothing else in it.

Files are written to `.lqk/stage`. Renaming that to `.lqk/ready` commits them. They are then moved
into place, in steps that the next command finishes if this one is killed. The manifest lists each
file's hash: a file is lqk's to replace only while its hash still matches.
"""

from __future__ import annotations

import itertools
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lqk.checks import InputError

from .folder import MANIFEST, digest, read_manifest, require_manifest, write_json

_OUR_NAMES = (MANIFEST, "index.html", "report.json", "config.yaml", "claims.csv", "results.csv")


@contextmanager
def publishing(folder: Path, *, update: bool = False) -> Iterator[Path]:
    """Lock `folder`, and yield an empty folder in which to write a run.

    When the block ends without an error, that run replaces the one in `folder`. If its manifest
    has a true "incomplete", the earlier run is kept aside. With `update`, the files written are
    added to the run that is there.
    """
    private = folder / ".lqk"
    stage, ready = private / "stage", private / "ready"
    check = require_manifest if update else _refuse_foreign
    try:
        check(folder)  # so that a folder that is not ours gets no lock file
    except InputError:
        if not private.exists():  # Otherwise a run may be half installed.
            raise
    with _locked(folder):
        _install(ready, folder)
        check(folder)
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
            manifest = require_manifest(folder if update else stage)
            files = manifest.get("files", {}) if update else {}
            files |= {name: digest(stage / name) for name in _files(stage) if name != MANIFEST}
            write_json(stage / MANIFEST, {**manifest, "files": files})
            stage.rename(ready)
            _install(ready, folder)
        finally:
            _install(ready, folder)  # Ctrl-C must not leave the swap half done
            shutil.rmtree(stage, ignore_errors=True)


def _refuse_foreign(folder: Path) -> None:
    if read_manifest(folder) is None:
        for name in _OUR_NAMES:
            if (folder / name).exists():
                raise InputError(
                    f"output_dir {folder} holds a {name} that is not part of an lqk run: "
                    "choose another folder, or move that file"
                )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lqk" / "lock")
    try:
        (folder / ".lqk").mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another lqk command to finish with {folder}", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        raise InputError(f"output_dir {folder} cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _install(ready: Path, folder: Path) -> None:
    """Move a committed run into place. Safe to repeat after stopping at any point."""
    if (new := read_manifest(ready)) is not None:
        old = read_manifest(folder) or {}
        old_files = {
            name: known
            for name, known in old.get("files", {}).items()
            if not Path(name).anchor and ".." not in Path(name).parts
        }
        arriving = [name for name in _files(ready) if name != MANIFEST]
        leaving = [name for name in old_files if name not in new["files"]]
        keep_old = bool(new.get("incomplete") and "report.json" in arriving and old_files)
        kept = next(p for n in itertools.count(1) if not (p := folder / "kept" / str(n)).exists())
        for name in [*leaving, *arriving]:
            target = folder / name
            if target.parent.is_file():
                name, target = target.parent.name, target.parent
            if not (target.exists() or target.is_symlink()):
                continue
            ours = not target.is_symlink() and digest(target) == old_files.get(name, "")
            if ours and not keep_old:
                target.unlink()
                continue
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(target, kept / name)
            if not keep_old:
                print(f"Your {target} was moved to {kept / name}", file=sys.stderr)
        if keep_old and kept.exists():
            shutil.copy(folder / MANIFEST, kept)
            print(f"This run is incomplete, so the one before is kept in {kept}", file=sys.stderr)
        for name in arriving:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.move(ready / name, folder / name)
        (ready / MANIFEST).replace(folder / MANIFEST)
    shutil.rmtree(ready, ignore_errors=True)
