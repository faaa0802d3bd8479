"""Writing an export without losing anything that was there."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from psylm.errors import PsylmError, listing
from psylm.tables.writing import write_table

Files = Mapping[str, str | bytes | pd.DataFrame]
RECORD = ".psylm-export"


class _Record(BaseModel):
    """What an export wrote: each file's SHA-256, or two of them while the file is being replaced."""

    runner: str
    lists_id: str
    files: dict[str, list[str]]


def asset(name: str) -> str:
    """A file that is copied into exports."""
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")


def write_folder(folder: Path, files: Files, *, runner: str, lists_id: str, result_patterns: Sequence[str]) -> None:
    """Write all the files or, if that would replace anything but an earlier export's own files, none."""
    try:
        earlier = _read_record(folder) or _Record(runner=runner, lists_id=lists_id, files={})
        if earlier.runner != runner:
            raise PsylmError(f"{folder} holds an export for {earlier.runner}. Give each runner a folder of its own.")
        results = sorted({path.name for pattern in result_patterns for path in folder.glob(pattern)})
        if results and earlier.lists_id != lists_id:
            raise PsylmError(
                f"{folder} holds results ({listing(results, most=3)}) that were collected with other lists, and "
                "they need the word table that is there. Export the new lists to another folder."
            )
        own = {name for name, digests in earlier.files.items() if (found := _digest(folder, name)) and found in digests}
        if others := [name for name in files if name not in own and _digest(folder, name) is not None]:
            raise PsylmError(
                f"This export would overwrite {listing(others)} in {folder}, which psylm did not write or which "
                "someone has since edited. Move that away, or export to another folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".psylm-") as temporary:
            stage = Path(temporary)
            for name, content in files.items():
                _write(stage / name, content)
            digests = {name: [str(_digest(stage, name))] for name in files}
            # Until the last file is in place both versions count as ours, so an interrupted export can be repeated.
            both = {name: earlier.files.get(name, []) + digests.get(name, []) for name in own | set(files)}
            _write_record(folder, stage, _Record(runner=runner, lists_id=earlier.lists_id, files=both))
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                (stage / name).replace(folder / name)
            for name in own - set(files):
                (folder / name).unlink()
            _write_record(folder, stage, _Record(runner=runner, lists_id=lists_id, files=digests))
    except OSError as error:
        raise PsylmError(f"Cannot export to {folder}: {error}") from error


def _write(path: Path, content: str | bytes | pd.DataFrame) -> None:
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, pd.DataFrame):
        write_table(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def _digest(folder: Path, name: str) -> str | None:
    """A file's SHA-256; None if nothing is there, and "" for what is not a plain file inside the folder."""
    path = folder / name
    if path.is_symlink() or path.is_dir() or not path.resolve().is_relative_to(folder.resolve()):
        return ""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _read_record(folder: Path) -> _Record | None:
    if not (folder / RECORD).exists():
        return None
    try:
        return _Record.model_validate_json((folder / RECORD).read_bytes())
    except ValidationError as error:
        raise PsylmError(
            f"{folder / RECORD} is damaged, so psylm cannot tell which files are its own. Export to another folder."
        ) from error


def _write_record(folder: Path, stage: Path, record: _Record) -> None:
    _write(stage / RECORD, json.dumps(record.model_dump(), indent=1, sort_keys=True))
    (stage / RECORD).replace(folder / RECORD)
