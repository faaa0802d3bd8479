"""The steps with which a manifest turns published files into a word table. Each is data: none evaluates code."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from psylm.humans.exclusion import mark_excluded
from psylm.tables.text import read_text
from psylm.tables.words import group_codes, key_text, text_keys

Value = bool | int | float | str
Files = Mapping[str, Path]
REGIONS = ["before", "critical", "after"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Selective(Strict):
    """A step for the rows in which each column of `where` has the value, or one of the values, given."""

    where: dict[str, Value | list[Value]] = Field(default_factory=dict)

    def rows(self, table: pd.DataFrame) -> np.ndarray:
        chosen = np.ones(len(table), dtype=bool)
        for name, values in self.where.items():
            chosen &= table[name].isin(values if isinstance(values, list) else [values]).to_numpy()
        return chosen


class Columns(Strict):
    """In this order: drop columns, rename (new = old), read some as whole numbers, and keep only some."""

    step: Literal["columns"]
    rename: dict[str, str] = Field(default_factory=dict)
    drop: list[str] = Field(default_factory=list)
    integers: list[str] = Field(default_factory=list)
    keep: list[str] = Field(default_factory=list)

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        renamed = table.drop(columns=self.drop).rename(columns={v: k for k, v in self.rename.items()}, errors="raise")
        return renamed.astype(dict.fromkeys(self.integers, "int64"))[self.keep or renamed.columns]


class Set(Selective):
    """Give a column a `value`, or that of `source` times `times` plus `plus`; with neither, make it missing."""

    step: Literal["set"]
    column: str
    value: Value | None = None
    source: str | None = None
    times: int | float = 1
    plus: int | float = 0

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        rows = self.rows(table)
        if self.source is None and self.value is None:
            return table.assign(**{self.column: table[self.column].mask(rows)})
        values = table[self.source] * self.times + self.plus if self.source else pd.Series(self.value, table.index)
        if self.where:
            values = table[self.column].mask(rows, values) if self.column in table else values.where(rows)
        return table.assign(**{self.column: values})


class Recode(Strict):
    """Make a column from the `values` that those of `source` stand for. A factor has them as its levels, in order."""

    step: Literal["recode", "factor"]
    column: str
    source: str
    values: dict[str, Value]
    others: Literal["missing", "kept"] = "missing"

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        values = key_text(table[self.source]).map(self.values)
        if self.others == "kept":
            values = values.fillna(table[self.source]).astype(table[self.source].dtype)
        if self.step == "factor":
            values = values.astype(pd.CategoricalDtype(list(dict.fromkeys(self.values.values()))))
        elif all(isinstance(value, bool) for value in self.values.values()):
            values = values.astype("boolean")
        return table.assign(**{self.column: values})


class Remove(Selective):
    """Remove rows that are no observations: those selected or, with `repeats`, those that repeat these columns."""

    step: Literal["remove"]
    repeats: list[str] = Field(default_factory=list)

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        return table[~(self.rows(table) & (table.duplicated(self.repeats).to_numpy() if self.repeats else True))]


class Exclude(Selective):
    """Set a response to missing under a named rule, as `psylm.exclude` does."""

    step: Literal["exclude"]
    rule: str
    response: str

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        return mark_excluded(table, self.rows(table), self.rule, response=self.response)


class Sort(Strict):
    step: Literal["sort"]
    by: list[str]

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        return table.sort_values(self.by, kind="stable")


class Trials(Strict):
    """Number each subject's texts as `trial`, for a file that is in the order of presentation."""

    step: Literal["trials"]

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        texts = pd.Series(group_codes(table, ["subject", *text_keys(table)]), table.index)
        return table.assign(trial=texts.groupby(table["subject"]).rank(method="dense").astype(int))


class Stack(Strict):
    """Give each of several columns of sentences (condition = column) its own row, as `condition` and `text`."""

    step: Literal["stack"]
    conditions: dict[str, str]

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        shared = table.drop(columns=list(self.conditions.values()))
        parts = [shared.assign(condition=name, text=table[column]) for name, column in self.conditions.items()]
        return pd.concat(parts).sort_index(kind="stable")


class Split(Strict):
    """Make a row for each word of `text`. The word at the position in the column `critical` gets that region."""

    step: Literal["split"]
    critical: str | None = None

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        words = table.assign(word=table["text"].str.split()).drop(columns="text").explode("word")
        words = words.assign(position=words.groupby(level=0).cumcount() + 1, word=words["word"].astype("str"))
        if self.critical:
            distance = words["position"] - words.pop(self.critical)
            words["region"] = pd.cut(distance, [-np.inf, -1, 0, np.inf], labels=REGIONS, ordered=False)
        return words


class Target(Strict):
    """Make `word`, `position` and `text` from the columns that hold one word, and what comes before and after it."""

    step: Literal["target"]
    before: str
    word: str
    after: list[str]

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        text = table[self.before].str.cat(table[[self.word, *self.after]], sep=" ").str.split().str.join(" ")
        position = (table[self.before].str.split().str.len() + 1).where(text.notna()).astype("Int64")
        return table.assign(word=table[self.word], position=position, text=text.astype("str"))


class Sentences(Strict):
    """Number the sentences of sorted texts. In `file`, `starts` captures the item and position of each first word."""

    step: Literal["sentences"]
    file: str
    starts: re.Pattern[str]

    def apply(self, table: pd.DataFrame, files: Files) -> pd.DataFrame:
        starts = self.starts.findall(read_text(files[self.file]))
        first = pd.MultiIndex.from_arrays([key_text(table["item"]), key_text(table["position"])]).isin(starts)
        return table.assign(sentence=pd.Series(first, table.index).groupby(table["item"]).cumsum())


Step = Annotated[
    Columns | Set | Recode | Remove | Exclude | Sort | Trials | Stack | Split | Target | Sentences,
    Field(discriminator="step"),
]
