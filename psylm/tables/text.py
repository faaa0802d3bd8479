"""Users' files as text."""

import gzip
import itertools
import math
import zlib
from pathlib import Path

import charset_normalizer

from psylm.errors import PsylmError
from psylm.tables.western import doubtful_word

MAX_BYTES = 2**30
# Code pages cannot be told apart from a few accents, so the commonest is the only one on offer.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
REMEDY = 'Save it as UTF-8, or name its encoding, as in encoding="cp1250", "cp1251" or "big5".'


def read_bytes(path: str | Path) -> bytes:
    """A file's bytes, unpacked if its name ends in .gz, up to `MAX_BYTES`."""
    path = Path(path).expanduser()
    try:
        size = path.stat().st_size
        if size <= MAX_BYTES:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = b"".join(itertools.islice(iter(lambda: file.read(2**20), b""), MAX_BYTES // 2**20 + 1))
            size = len(data)
    except (OSError, EOFError, zlib.error) as error:
        raise PsylmError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if size > MAX_BYTES:
        raise PsylmError(f"{path} holds more than {MAX_BYTES / 2**30:g} GiB. Split it, or save it as Parquet.")
    return data


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """A file's text, with every line ending in a line feed.

    Without `encoding`, the file must be UTF-8, UTF-16 or UTF-32 with a byte-order mark, or Windows-1252 in a Western
    language. Text that may be in another code page is refused.
    """
    data = read_bytes(path)
    try:
        text = data.decode(encoding) if encoding else _decode(data, path)
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise PsylmError(f"{path}, line {line}: this is not {encoding or 'Unicode'} text. {REMEDY}") from error
    except (LookupError, UnicodeError) as error:
        raise PsylmError(f"Cannot read {path} with encoding={encoding!r}: {error}. {REMEDY}") from error
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise PsylmError(f"{path}, line {line}: a zero byte, so this is not text, or is unmarked UTF-16. {REMEDY}")
    return text


def _decode(data: bytes, path: str | Path) -> str:
    matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    word = doubtful_word(str(match)) if match is not None and match.encoding == "cp1252" else None
    if match is not None and word is None:
        return str(match)
    if word is None or not data.decode(errors="ignore").isascii():  # partly UTF-8, so damaged
        return data.decode()  # raises, and knows the place
    raise PsylmError(
        f"{path}, line {len(data[: word.start() + 1].splitlines())}: this is not UTF-8, and its code page is in doubt: "
        f'Windows-1252 gives {word[0][:40]!r}. If that is right, pass encoding="cp1252". If not: {REMEDY}'
    )
