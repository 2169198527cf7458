"""Finished runs on disk: one JSON file each, named by all that the result depends on."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lqk.reports.folder import digest

from .sources import foreign_packages, own_code, whereabouts

Record = dict[str, Any]


def key(recipe: Mapping[str, Any], import_paths: Sequence[str]) -> str:
    """Return the name of a run's record."""
    packages = foreign_packages(recipe)
    facts = [own_code(), recipe, packages and whereabouts(packages, import_paths)]
    return hashlib.sha256(json.dumps(facts, default=repr).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Store:
    """A folder of records, safe with any number of writers and after a kill at any moment."""

    folder: Path

    def put(self, name: str, record: Record) -> None:
        """Store a record. Its "files", if any, map the paths that it depends on to their hashes."""
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        try:
            draft.write_text(json.dumps(record), encoding="utf-8")
            draft.replace(self._path(name))
        finally:
            draft.unlink(missing_ok=True)

    def get(self, names: Iterable[str]) -> dict[str, Record]:
        """Return those of the records that exist, are whole, and whose files have not changed."""
        found, current = {}, cache(digest)
        # Listing the folder makes a network disk forget that a record was once missing.
        stored = {path.stem for path in self.folder.glob("*.json")}
        for name in stored.intersection(names):
            try:
                record = json.loads(self._path(name).read_bytes())
            except (FileNotFoundError, ValueError):
                continue
            if all(current(path) == known for path, known in record.get("files", {}).items()):
                found[name] = record
        return found

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"
