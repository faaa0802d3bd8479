"""Writing a table, so that a file is whole or untouched and text stays text."""

import gzip
import json
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from psylm.errors import PsylmError
from psylm.tables.cells import MAX_COLUMNS, file_format, is_formula
from psylm.tables.words import key_text, locate, provenance, require_columns

FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")
SHEET_ROWS = 1_048_575


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary file beside `path`, which takes its place only if the block succeeds.

    Examples:
        >>> with atomic_write(getfixture("tmp_path") / "notes.txt") as temporary:
        ...     _ = temporary.write_text("whole")
    """
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}.part{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file)
            if target.is_file():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise PsylmError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from error


def check_format(path: str | Path) -> None:
    """Refuse a name that `write_table` has no format for. Call it before slow work."""
    if not str(path).lower().endswith(FORMATS):
        raise PsylmError(f"Cannot tell in which format to write {path}. End its name in {', '.join(FORMATS)}.")


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table as CSV, TSV (either gzipped), XLSX or Parquet, by the file's extension.

    The file appears whole or not at all. Only Parquet keeps the order of a factor's levels and the record of how
    the columns were made. Text that a spreadsheet would run, such as =1+1, is a text cell in XLSX, and in CSV and
    TSV gets a leading apostrophe, which `read_table` takes off. A named index is written as columns.

    Examples:
        >>> path = getfixture("tmp_path") / "words.csv"
        >>> psylm.write_table(pd.DataFrame({"word": ["None", "=1+1"], "rt": [312.5, None]}), path)
        >>> psylm.read_table(path).word.tolist()
        ['None', '=1+1']
    """
    require_columns(table, [], "write_table")
    check_format(path)
    path = Path(path)
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(level=named)
    names = ["_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in table]
    table = table.set_axis(names, axis=1)
    if table.columns.has_duplicates:
        raise PsylmError(f"Two columns are named {table.columns[table.columns.duplicated()][0]!r}. Rename one.")
    with atomic_write(path) as temporary:
        if file_format(path) == ".parquet":
            _write_parquet(table, temporary)
        elif file_format(path) == ".xlsx":
            _write_workbook(table, temporary)
        else:
            _write_text(table, temporary, "\t" if file_format(path) == ".tsv" else ",", path.suffix.lower() == ".gz")


def _flat(column: pd.Series) -> pa.Array:
    """A column as numbers, truth values or else text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _flat(pd.Series(column.cat.categories)).take(pa.array(column.cat.codes, mask=column.isna().to_numpy()))
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "boolean", "string"):
        values = pa.array(column, from_pandas=True)
        return values.cast(pa.large_string()) if kind == "string" else values
    return pa.array(column.map(str, na_action="ignore").astype(object), pa.large_string(), from_pandas=True)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    factors = {
        name: {"levels": _flat(pd.Series(dtype.categories)).to_pylist(), "ordered": bool(dtype.ordered)}
        for name, dtype in table.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }
    saved = {"factors": factors} | ({"record": provenance(table)} if "psylm" in table.attrs else {})
    plain = table.copy(deep=False)
    plain.attrs = {}
    for name, column in table.items():
        if name in factors:
            plain[name] = column.cat.rename_categories(factors[name]["levels"])
        elif pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer") and any(isinstance(v, str) for v in column):
            plain[name] = key_text(column).mask(column.isna())  # as after stacking items 1, 2 on items "a", "b"
    try:
        stored = pa.Table.from_pandas(plain, preserve_index=False)
        pq.write_table(stored.replace_schema_metadata({**stored.schema.metadata, "psylm": json.dumps(saved)}), path)
    except (pa.ArrowException, TypeError) as error:
        raise PsylmError(f"Parquet cannot hold this table: {error}. Convert those values to text.") from error


def _write_text(table: pd.DataFrame, path: Path, separator: str, packed: bool) -> None:
    def escaped(values: pa.Array) -> pa.Array:
        if not pa.types.is_large_string(values.type):
            return values
        return pc.if_else(is_formula(values), pc.utf8_replace_slice(values, 0, 0, "'"), values)

    names = escaped(pa.array(table.columns, pa.large_string()))
    columns = [escaped(_flat(column)) for _, column in table.items()]
    texts = [values for values in (names, *columns) if pa.types.is_large_string(values.type)]
    with gzip.open(path, "wb", compresslevel=6) if packed else path.open("wb") as file:
        if any(pc.all(pc.string_is_ascii(values)).as_py() is False for values in texts):
            file.write("\ufeff".encode())  # without the mark, Excel takes the file for a code page
        options = pyarrow.csv.WriteOptions(delimiter=separator)
        pyarrow.csv.write_csv(pa.table(columns, names=names.to_pylist()), file, options)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    import openpyxl

    if len(table) > SHEET_ROWS or table.shape[1] > MAX_COLUMNS:
        raise PsylmError(f"A worksheet holds {SHEET_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write Parquet or CSV.")
    columns = [_flat(column) for _, column in table.items()]
    for name, values in zip(table, columns, strict=True):
        if pa.types.is_large_string(values.type):
            control = pc.match_substring_regex(values, r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
            if (row := pc.index(pc.or_(control, pc.greater(pc.utf8_length(values), 32_767)), True).as_py()) >= 0:
                raise PsylmError(
                    f"A worksheet cannot hold the {name} at {locate(table, row)}: it has a control character or more "
                    "than 32,767 characters. Write Parquet or CSV."
                )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")
    sheet.freeze_panes = "A2"

    def cell(value: object) -> object:
        too_long = isinstance(value, int) and abs(value) >= 10**15  # a worksheet would round it
        if not (isinstance(value, str) or too_long or (isinstance(value, float) and math.isinf(value))):
            return value
        text = openpyxl.cell.WriteOnlyCell(sheet, re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", str(value)))
        text.data_type = "s"  # not a formula or an error, whatever it starts with
        return text

    sheet.append([cell(name) for name in table])
    for row in zip(*(values.to_pylist() for values in columns), strict=True):
        sheet.append([cell(value) for value in row])
    book.save(path)
