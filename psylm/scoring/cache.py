"""Scores on disk, by model, options and text. SQLite keeps them whole under other processes and under a kill."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from psylm.errors import warn

SECONDS_BETWEEN_WRITES = 1.0


def cache_folder() -> Path:
    """`$PSYLM_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("PSYLM_CACHE") or platformdirs.user_cache_dir("psylm")).expanduser()


def digest(*parts: object) -> str:
    """A hash of plain values."""
    return hashlib.blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=16).hexdigest()


class Cache:
    """JSON values by key, within one `scope`. Without a scope, or if its file is unusable, it holds nothing."""

    def __init__(self, scope: str | None) -> None:
        self.scope = scope
        self._database: sqlite3.Connection | None = None
        self._pending: list[tuple[str | None, str, str]] = []
        self._written = time.monotonic()
        if scope is not None:
            with self._or_go_without():
                cache_folder().mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(cache_folder() / "scores.sqlite", timeout=60)
                self._database.execute("CREATE TABLE IF NOT EXISTS scores (scope, key, value, UNIQUE (scope, key))")

    def read(self, keys: Sequence[str]) -> list[Any]:
        """Each key's value, or None."""
        found = {}
        if self._database:
            with self._or_go_without():
                query = "SELECT key, value FROM scores WHERE scope = ? AND key IN (SELECT value FROM json_each(?))"
                found = dict(self._database.execute(query, (self.scope, json.dumps(keys))))
        return [json.loads(found[key]) if key in found else None for key in keys]

    def write(self, key: str, value: Any) -> None:
        """Store a value, soon."""
        if self._database:
            self._pending.append((self.scope, key, json.dumps(value, default=lambda scalar: scalar.item())))
            if time.monotonic() - self._written > SECONDS_BETWEEN_WRITES:
                self.flush()

    def flush(self) -> None:
        """Store all that is pending, in one transaction."""
        if self._database and self._pending:
            with self._or_go_without(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?, ?)", self._pending)
        self._pending, self._written = [], time.monotonic()

    def close(self) -> None:
        """Store what is pending, and let go of the file."""
        self.flush()
        if self._database:
            self._database.close()

    @contextmanager
    def _or_go_without(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if self._database:
                self._database.close()
            self._database = None
            warn(
                f"Scoring without the cache, because {cache_folder() / 'scores.sqlite'} cannot be used ({error}). "
                "Delete that file, or set PSYLM_CACHE to another folder."
            )
