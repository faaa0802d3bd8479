"""Self-paced reading times, from whatever ran the experiment."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from psylm.errors import check_option, listing, warn
from psylm.humans.runners import assembly
from psylm.humans.runners.checks import check_import
from psylm.humans.runners.factors import with_factors
from psylm.humans.runners.ibex import read_ibex
from psylm.humans.runners.jspsych import read_jspsych
from psylm.humans.runners.linger import read_linger
from psylm.humans.runners.log import Findings, present
from psylm.humans.runners.naming import Naming
from psylm.humans.runners.sources import find_sources
from psylm.humans.runners.tabular import read_tables
from psylm.humans.runners.units import MILLISECONDS, in_milliseconds
from psylm.tables.columns import QUESTION_COLUMNS
from psylm.tables.words import TEXT_KEYS, provenance, word_ids

READERS = {"ibex": read_ibex, "jspsych": read_jspsych, "linger": read_linger, "table": read_tables}
SAME_READER = {"pcibex": "ibex", "psychopy": "table"}
TABLE_OPTIONS = ("encoding", "separator", "decimal", "quotes", "sheet", "header")
LEADING = ("subject", "list", "trial", *TEXT_KEYS, "position", "word", "word_id", "region", "rt", *QUESTION_COLUMNS)


def read_spr(
    path: str | Path | Iterable[str | Path] | pd.DataFrame,
    *,
    columns: Mapping[str, Any] | None = None,
    conditions: Mapping[str, Mapping] | None = None,
    responses: Mapping[str, str] | None = None,
    keep: str | Iterable[str] = (),
    unit: Literal["ms", "s", "us"] | None = None,
    format: Literal["ibex", "pcibex", "linger", "jspsych", "psychopy", "table"] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read self-paced reading results as a word table, with a row for each word that a subject read.

    Ibex, PCIbex, Linger, jsPsych, PsychoPy and long or wide tables are recognised. The result has `subject`, `list`,
    `trial`, `position` and `rt` in ms and, as far as they were logged, the text's keys, `word`, `region`, the
    question with `correct`, and every other logged column. Anything suspicious is a warning: another unit,
    duplicates, incomplete trials, unbalanced lists, or times that look shifted by one word.

    Args:
        path: A file, a folder, a pattern such as "data/*.json", a list of these, or a data frame.
        columns: Logged names and what they mean, as in {"itemID": "item"}. For a table with a column per region,
            {"R*": "rt"} or {"rt": ["verb", "noun"]}. The name "file" stands for each file's name.
        conditions: Each condition label's levels, as in {"a": {"clause": "subject"}}, or such a dict for each
            experiment. The first level mentioned is the reference.
        responses: How to respell responses so that they compare with the answers, as in {"F": "yes", "J": "no"}.
        keep: Private fields to include: "hash", "user_agent", or the names of a form's fields.
        unit: The unit of the logged times. By default it is found for each file.
        format: The format, if it is not recognised.
        **options: `encoding`, and for tables `separator`, `decimal`, `quotes`, `sheet` and `header`, as in
            `read_table`.

    Examples:
        >>> path = getfixture("tmp_path") / "7.dat"
        >>> _ = path.write_text("7 rc 1 a 0 The_cat head 412\\n7 rc 1 a 1 left. - 388\\n7 rc 1 a ? Y 1 1530\\n")
        >>> data = psylm.read_spr(path, conditions={"a": {"clause": "subject"}})
        >>> data[["subject", "trial", "item", "clause", "position", "word", "rt", "correct"]]
           subject  trial  item   clause  position     word     rt  correct
        0        7      1     1  subject         1  The cat  412.0     True
        1        7      1     1  subject         2    left.  388.0     True
    """
    check_option("unit", unit, (None, *MILLISECONDS))
    check_option("format", format, (None, *READERS, *SAME_READER))
    for name in options:
        check_option("A further option of read_spr", name, TABLE_OPTIONS)
    findings = Findings()
    naming = Naming.of(columns, keep, findings)
    sources = find_sources(path, SAME_READER.get(format or "", format), options, findings)
    log = READERS[sources[0].format](sources, naming, options)

    words = assembly.with_questions(log, findings)
    words = assembly.with_types(words, log, responses, findings)
    words = assembly.with_subjects(words, log, findings)
    words = in_milliseconds(words, log, unit, findings)
    words = assembly.with_trial_numbers(words, log, findings)
    list_logged = "list" in words and words["list"].notna().any()
    if not list_logged:
        words = assembly.with_lists(words, findings)
    check_import(words, log, findings)

    if "item" in words and "word_id" not in words:
        words["word_id"] = word_ids(words).where(words["item"].notna())
    words = words[list(dict.fromkeys([*present(words, LEADING), *(name for name in words if name[0] != "_")]))]
    words.attrs = {"psylm": provenance(path) if isinstance(path, pd.DataFrame) else {}}
    if conditions is not None:
        words = with_factors(words, conditions, findings)
    words.attrs["psylm"]["reading"] = {
        "format": log.format,
        "files": len(sources),
        "submissions": len(log.submissions),
        "list": "logged" if list_logged else "inferred",
        "columns": {name: listing(logged, most=3) for name, logged in naming.sources.items()},
        "warnings": findings.shown_warnings(),
        "notes": findings.notes,
    }
    for message in findings.shown_warnings():
        warn(message)
    return words
