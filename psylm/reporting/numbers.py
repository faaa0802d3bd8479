"""Numbers and test statistics in APA style."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psylm.plots.labels import ALPHA
from psylm.reporting.text import italic, subscript

MOST_DECIMALS = 6
B, SE, SD, DF, P = map(italic, ("b", "SE", "SD", "df", "p"))
P_ADJUSTED = P + subscript("adj")
CHI_SQUARED, R_SQUARED = "χ²", italic("R") + "²"


def decimals(sizes: ArrayLike, least: int = 2) -> int:
    """The decimals that give two digits to the smallest of some standard errors."""
    known = np.abs(np.asarray(sizes, dtype=float))
    known = known[np.isfinite(known) & (known > 0)]
    return max(least, 1 - int(np.floor(np.log10(known.min())))) if known.size else least


def number(value: Any, places: int = 2) -> str:
    """With a true minus sign, and empty if missing."""
    if pd.isna(value):
        return ""
    text = (
        f"{value:z.2e}"
        if places > MOST_DECIMALS and 0 < abs(value) < 0.01
        else f"{value:z,.{min(places, MOST_DECIMALS)}f}"
    )
    return text.replace("-", "−").replace("inf", "∞")


def bounded(value: Any, places: int = 2) -> str:
    """A correlation or a proportion, without the leading zero."""
    text = number(value, places)
    return text.replace("0.", ".", 1) if text.lstrip("−").startswith("0.") else text


def p_value(p: Any) -> str:
    """Three decimals, or more where rounding would carry a significant value to .050."""
    if pd.isna(p):
        return ""
    if not 0.001 <= p <= 0.999:
        return "< .001" if p < 0.001 else "> .999"
    return next((bounded(p, n) for n in range(3, 7) if (round(p, n) < ALPHA) == (p < ALPHA)), "< .050")


def degrees(df: Any) -> str:
    return number(df, 1).replace(",", "").removesuffix(".0")


def interval(low: Any, high: Any, places: int = 2, form: Any = number) -> str:
    return "" if pd.isna(low) or pd.isna(high) else f"[{form(low, places)}, {form(high, places)}]"


def interval_name(level: float | None) -> str:
    return "CI" if level is None else f"{100 * level:g}% CI"


def amount(value: float, unit: str) -> str:
    """A size in running text, to two digits or the nearest whole number: "45 ms", "3.2 ms"."""
    return f"{number(value, decimals(value, least=0))} {unit}".rstrip()


def p_clause(p: float, symbol: str = P) -> str:
    text = p_value(p)
    return f"{symbol} {text}" if text[:1] in "<>" else f"{symbol} = {text}"


def p_of(row: Mapping[str, Any]) -> float:
    """The p-value that decides a test: the adjusted one, if there is one."""
    return row.get("p_adjusted", row.get("p_value", np.nan))


def p_test(row: Mapping[str, Any]) -> str:
    return p_clause(p_of(row), P_ADJUSTED if "p_adjusted" in row else P)


def level(alpha: float) -> str:
    return np.format_float_positional(alpha).lstrip("0")


def apa(row: Mapping[str, Any], symbol: str = B) -> str:
    """A test as in "b = 0.12, SE = 0.047, t(17.3) = 2.56, p = .020", or as an F or χ² test."""
    statistic, parts = number(row["statistic"]), []
    if "estimate" in row:
        places = decimals(row["std_error"])
        test = italic("z") if np.isinf(row["df"]) else f"{italic('t')}({degrees(row['df'])})"
        parts += [f"{symbol} = {number(row['estimate'], places)}", f"{SE} = {number(row['std_error'], places)}"]
    elif row.get("test") == "F":
        test = f"{italic('F')}({degrees(row['num_df'])}, {degrees(row['den_df'])})"
    else:
        test = f"{CHI_SQUARED}({degrees(row.get('num_df', row.get('df')))})"
    return ", ".join([*parts, f"{test} = {statistic}", p_test(row)])
