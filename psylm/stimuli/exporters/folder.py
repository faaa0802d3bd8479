"""Writing an export, or a study's output, without losing anything that was there."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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


def check_folder(folder: Path, names: Iterable[str], *, runner: str, again: bool = False) -> None:
    """Refuse a folder in which writing these files (and, with `again`, all the earlier ones) would lose something."""
    with _writing(folder):
        earlier = _read_record(folder, runner, "")
        _own_files(folder, earlier, [*names, *(earlier.files if again else ())])


def write_folder(
    folder: Path, files: Files, *, runner: str, lists_id: str = "", result_patterns: Sequence[str] = ()
) -> None:
    """Write all the files or, if that would replace anything but the earlier unchanged files for `runner`, none.

    Nothing is replaced until every file is ready. They then move into place in order, and back if that fails.
    """
    with _writing(folder):
        earlier = _read_record(folder, runner, lists_id)
        results = sorted({path.name for pattern in result_patterns for path in folder.glob(pattern)})
        if results and earlier.lists_id != lists_id:
            raise PsylmError(
                f"{folder} holds results ({listing(results, most=3)}) that were collected with other lists, and "
                "they need the word table that is there. Export the new lists to another folder."
            )
        own = _own_files(folder, earlier, files)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".psylm-") as temporary:
            stage, previous = Path(temporary, "new"), Path(temporary, "previous")
            for name, content in files.items():
                _write(stage / name, content)
            for name in own:
                _write(previous / name, (folder / name).read_bytes())
            digests = {name: [str(_digest(stage, name))] for name in files}
            # Until the last file is in place both versions count as ours, so an interrupted export can be repeated.
            both = {name: earlier.files.get(name, []) + digests.get(name, []) for name in own | set(files)}
            _write_record(folder, stage, _Record(runner=runner, lists_id=earlier.lists_id, files=both))
            _exchange(folder, stage, previous, list(files), own)
            _write_record(folder, stage, _Record(runner=runner, lists_id=lists_id, files=digests))


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError("it is a file, not a folder.")
        yield
    except OSError as error:
        raise PsylmError(f"Cannot export to {folder}: {error}") from error


def _own_files(folder: Path, earlier: _Record, names: Iterable[str]) -> set[str]:
    """The earlier files that are unchanged, which alone may be replaced by these names."""
    own = {name for name, digests in earlier.files.items() if (found := _digest(folder, name)) and found in digests}
    if others := [name for name in dict.fromkeys(names) if name not in own and _digest(folder, name) is not None]:
        raise PsylmError(
            f"This would overwrite {listing(others)} in {folder}, which psylm did not write or which "
            "someone has since edited. Move that away, or choose another folder."
        )
    return own


def _exchange(folder: Path, stage: Path, previous: Path, names: list[str], own: set[str]) -> None:
    """Put the staged files in place of our own, and undo that on any failure, Ctrl-C included."""
    try:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(folder / name)
        for name in own - set(names):
            (folder / name).unlink()
    except BaseException:
        for name in names:
            if not (stage / name).exists() and name not in own:
                (folder / name).unlink()
        for name in own:
            if not (stage / name).exists():
                (previous / name).replace(folder / name)
        raise


def _write(path: Path, content: str | bytes | pd.DataFrame) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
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


def _read_record(folder: Path, runner: str, lists_id: str) -> _Record:
    """The folder's record, which is empty where nothing was written yet."""
    if not (folder / RECORD).exists():
        return _Record(runner=runner, lists_id=lists_id, files={})
    try:
        record = _Record.model_validate_json((folder / RECORD).read_bytes())
    except ValidationError as error:
        raise PsylmError(
            f"{folder / RECORD} is damaged, so psylm cannot tell which files are its own. Choose another folder."
        ) from error
    if record.runner != runner:
        raise PsylmError(f"{folder} holds an export for {record.runner}. Give {runner} a folder of its own.")
    return record


def _write_record(folder: Path, stage: Path, record: _Record) -> None:
    _write(stage / RECORD, json.dumps(record.model_dump(), indent=1, sort_keys=True))
    (stage / RECORD).replace(folder / RECORD)
