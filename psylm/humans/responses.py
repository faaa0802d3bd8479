"""What the cleaning and summarising functions need to know of a table's design."""

import numpy as np
import pandas as pd

from psylm.tables.columns import PRACTICE, as_names
from psylm.tables.words import RESERVED, provenance


def factor_columns(table: pd.DataFrame) -> list[str]:
    """The design's factors, and the categorical columns, by which they are known where that record is lost."""
    declared = [name for design in provenance(table).get("design", {}).values() for name in design.get("factors", ())]
    return [
        name
        for name in as_names([*declared, *table.select_dtypes("category")])
        if name in table and name not in RESERVED
    ]


def is_practice(table: pd.DataFrame) -> np.ndarray:
    """Which rows belong to practice trials."""
    if "experiment" not in table:
        return np.zeros(len(table), dtype=bool)
    return table["experiment"].isin([PRACTICE]).to_numpy()


def has_parts(table: pd.DataFrame) -> bool:
    """Whether the rows are words or regions of known trials, on all of which a trial's answer repeats."""
    return ("position" in table or "region" in table) and ("trial" in table or "item" in table)
