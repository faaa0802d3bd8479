"""Exclusions that remove no row, and the ledger of what each rule took."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psylm.tables.words import provenance, require_columns


def mark_excluded(
    table: pd.DataFrame, rows: ArrayLike, rule: str, *, response: str | Sequence[str] = "rt"
) -> pd.DataFrame:
    """A new table in which these rows (a mask in row order) are excluded under a named rule.

    Each response becomes missing there and is kept whole as `<response>_raw`. The categorical column `excluded`
    names the first rule that took a row; its categories are the rules in the order of their use.
    """
    responses = [response] if isinstance(response, str) else list(response)
    require_columns(table, responses, "exclude")
    mask = pd.array(rows, dtype="boolean").to_numpy(dtype=bool, na_value=False)
    ledger = rules_applied(table)
    if rule not in ledger.categories:
        ledger = ledger.add_categories([rule])
    codes = np.where(mask & ledger.isna(), ledger.categories.get_loc(rule), ledger.codes)
    changed = {f"{name}_raw": table[name] for name in responses if f"{name}_raw" not in table}
    for name in responses:
        changed[name] = table[name].astype("boolean" if table[name].dtype == bool else table[name].dtype).mask(mask)
    result = table.assign(**changed, excluded=pd.Categorical.from_codes(codes, dtype=ledger.dtype))
    result.attrs = {**table.attrs, "psylm": provenance(table)}
    return result


def rules_applied(table: pd.DataFrame) -> pd.Categorical:
    """The `excluded` column as a categorical, also where it is absent or has been through a text file."""
    if "excluded" not in table:
        return pd.Categorical.from_codes(np.full(len(table), -1), pd.Index([], dtype="str"))
    column = table["excluded"]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column)
    codes, rules = pd.factorize(column.astype("str").replace("", None))
    return pd.Categorical.from_codes(codes, rules)
