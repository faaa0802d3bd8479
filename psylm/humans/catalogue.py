"""Public data sets, downloaded on first use and loaded with their traps mended."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from psylm.errors import PsylmError, PsylmWarning
from psylm.humans.manifests import Manifest, Part, bundled_names, read_manifest
from psylm.humans.recipes import Sentences
from psylm.progress import progress
from psylm.tables.downloads import data_folder, download
from psylm.tables.reading import read_table
from psylm.tables.words import provenance, text_keys, word_ids

LEADING = ("subject", "list", "trial", "experiment", "item", "condition", "position", "sentence", "word", "word_id")


def load_dataset(name: str | Path, part: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Load a public data set as a word table or, where it has no words, as a table of trials or items.

    The files are downloaded on first use, into $PSYLM_DATA or the user's cache, and verified by checksum on every
    use. Rows that the authors rejected stay, with a missing response, as `exclude` leaves them. The citation and the
    licence travel in `attrs["psylm"]["dataset"]`; `psylm datasets describe NAME` explains the columns.

    Args:
        name: A name from `psylm datasets list`, or your own manifest (a .toml file).
        part: Which of its tables, by default the first. For BLiMP and SyntaxGym, one or more paradigms.

    Examples:
        >>> psylm.load_dataset("sap_benchmark", "effects")[["construction", "human_ms"]]
          construction  human_ms
        0         MVRR       202
        1          NPS        64
        2          NPZ       150
        3    agreement        57
    """
    manifest = read_manifest(name)
    chosen = manifest.part(part)
    files = _fetch(manifest, _needed(manifest, chosen))
    with warnings.catch_warnings(action="ignore" if chosen.quiet else None, category=PsylmWarning):
        table = _read(chosen, [files[file] for file in manifest.matching(chosen.files)])
    record = provenance(table)
    for number, step in enumerate(chosen.steps, 1):
        try:
            table = step.apply(table, files).reset_index(drop=True)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise PsylmError(f"Step {number} ({step.step}) of {name} does not fit its table: {error!r}.") from error
    table = table.drop(columns="_file", errors="ignore")
    if "position" in table and "word_id" not in table and text_keys(table):
        table["word_id"] = word_ids(table).where(table["position"].notna())
    table = table[list(dict.fromkeys([*(column for column in LEADING if column in table), *table]))]
    record["dataset"] = {
        "name": manifest.name,
        "part": part or next(iter(manifest.parts)),
        "citation": manifest.citation,
        "licence": manifest.licence,
    }
    table.attrs["psylm"] = record
    return table


def fetch_dataset(name: str | Path, part: str | Sequence[str] | None = None) -> list[Path]:
    """Download and verify a data set's files, or those of one part, and return where they lie."""
    manifest = read_manifest(name)
    names = list(manifest.sources) if part is None else _needed(manifest, manifest.part(part))
    return list(_fetch(manifest, names).values())


def list_datasets() -> pd.DataFrame:
    """The bundled data sets by name: `title`, `licence`, `parts`, and how many of its `files` are `present`."""
    rows = {
        manifest.name: {
            "title": manifest.title,
            "licence": manifest.licence,
            "parts": list(manifest.parts),
            "files": len(manifest.sources),
            "present": _present(manifest),
        }
        for manifest in map(read_manifest, bundled_names())
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")


def describe_dataset(name: str | Path) -> str:
    """A data set's citation, licence, parts, mended traps and source, as text. Nothing is downloaded."""
    manifest = read_manifest(name)
    parts = [f"{part}: {content.description}" for part, content in manifest.parts.items()]
    sections = {
        "Cite": [manifest.citation],
        "Licence": [manifest.licence],
        "Parts (the first is the default)": parts + ([", ".join(manifest.members)] if manifest.members else []),
        "Notes": manifest.notes,
        "Source": list(manifest.files),
        "Files": [f"{_present(manifest)} of {len(manifest.sources)} are in {data_folder() / manifest.name}"],
    }
    wrapper = textwrap.TextWrapper(100, "  ", "    ", break_long_words=False, break_on_hyphens=False)
    blocks = ["\n".join([heading, *map(wrapper.fill, lines)]) for heading, lines in sections.items() if lines]
    return "\n\n".join([f"{manifest.name}: {manifest.title}", *blocks])


def _present(manifest: Manifest) -> int:
    return sum((data_folder() / manifest.name / file).is_file() for file in manifest.sources)


def _needed(manifest: Manifest, part: Part) -> list[str]:
    return manifest.matching([*part.files, *(step.file for step in part.steps if isinstance(step, Sentences))])


def _fetch(manifest: Manifest, names: list[str]) -> dict[str, Path]:
    paths, sources = {}, manifest.sources
    with progress(f"Fetching {manifest.name}", len(names)) as advance:
        for name in names:
            paths[name] = download(*sources[name], data_folder() / manifest.name / name)
            advance(1)
    return paths


def _read(part: Part, paths: list[Path]) -> pd.DataFrame:
    if not paths:
        return pd.DataFrame(part.rows)
    if part.reader == "table":
        tables = [read_table(path, names="verbatim", **part.options).assign(_file=path.name) for path in paths]
        return pd.concat(tables, ignore_index=True)
    if part.reader == "spr":
        from psylm.humans.spr import read_spr

        return read_spr(paths, **part.options)
    if part.reader == "erp":
        from psylm.humans.erp import read_erp

        return read_erp(paths, **part.options)
    from psylm.humans.suites import read_blimp, read_syntaxgym

    return read_blimp(paths, **part.options) if part.reader == "blimp" else read_syntaxgym(paths)
