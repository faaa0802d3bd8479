"""Users' files as text."""

from pathlib import Path

from psylm.errors import PsylmError


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """A file's text, with every line ending in a line feed."""
    try:
        return Path(path).read_text(encoding or "utf-8-sig")
    except (OSError, UnicodeError, LookupError) as error:
        raise PsylmError(f"Cannot read {path}: {error}") from error
