"""What the resampling analyses share: checks of their options, and the printed form of their results."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import pandas as pd

from psylm.errors import PsylmError, suggestion
from psylm.mixed.summary import format_p, format_table, wrap
from psylm.mixed.terms import INTERCEPT
from psylm.tables.columns import as_names, has_simulated
from psylm.tables.words import provenance


def check_share(parameter: str, value: float) -> None:
    """Refuse what is not strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < value < 1:
        raise PsylmError(f"{parameter} must lie between 0 and 1, not {value!r}.")


def chosen_terms(names: Sequence[str], terms: str | Iterable[str] | None, skip: Sequence[str] = ()) -> list[str]:
    """The coefficients that the user names or else, if there are others, all but the intercept and `skip`."""
    for term in (chosen := as_names(terms)):
        if term not in names:
            raise PsylmError(f"The model has no coefficient {term!r}. {suggestion(term, names)}")
    if not names:
        raise PsylmError("The formula has no fixed effect to test.")
    return chosen or [name for name in names if name not in (INTERCEPT, *skip)] or [names[0]]


def is_simulated(table: pd.DataFrame) -> bool:
    """Whether any row is marked as simulated, or the table comes from an analysis of such rows."""
    derived = table.attrs.get("psylm", {}).get("analysis", {}).get("simulated") is True
    return derived or has_simulated(table)


def labelled(table: pd.DataFrame, simulated: bool) -> pd.DataFrame:
    """One of a result's tables, which still says that its data are simulated when it is used by itself."""
    if simulated:
        table.attrs = {"psylm": {**provenance(table), "analysis": {"simulated": True}}}
    return table


def printed(heading: Sequence[str], tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    """Some lines, tables under their titles, and notes."""
    sections = [list(heading)]
    for title, table in tables.items():
        cells = {str(name): _cells(str(name), column) for name, column in table.items()}
        labels = sum(column.dtype.kind == "O" for _, column in table.iloc[:, :2].items())
        sections.append([f"{title}:", *(format_table(cells, left=labels) if len(table) else ["  none"])])
    sections += [["Notes:", *wrap(list(notes))]] if notes else []
    return "\n\n".join("\n".join(section) for section in sections if section)


def _cells(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return list(map(str, column))
    size = column.abs().max()
    decimals = 0 if size >= 200 else 1 if size >= 10 else 2 if size > 1 else 3
    return ["" if pd.isna(v) else format_p(v) if name.startswith("p_") else f"{v:.{decimals}f}" for v in column]
