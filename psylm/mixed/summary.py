"""A fit as text, laid out as lme4 and lmerTest lay it out."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psylm.errors import listing
from psylm.mixed.contrasts import Coding
from psylm.mixed.variances import RESIDUAL

if TYPE_CHECKING:
    from psylm.mixed.fit import Fit


def format_numbers(values: pd.Series, precision: pd.Series | None = None) -> list[str]:
    """A column with the decimals that give three digits to the least of `precision`, or else with exponents."""
    least = np.abs(values if precision is None else precision).replace(0, np.nan).min()
    decimals = max(0, 2 - int(np.floor(np.log10(least)))) if np.isfinite(least) else 0
    fixed = [f"{value:.{decimals}f}" for value in values]
    return fixed if max(map(len, fixed), default=0) <= 11 else [f"{value:.3e}" for value in values]


def format_p(p: float) -> str:
    return "<2e-16" if p < 2e-16 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"


def format_table(columns: dict[str, list[str]], left: int = 1) -> list[str]:
    """Lines of a table whose first `left` columns are aligned left and the others right."""
    widths = [max(map(len, [header, *cells])) for header, cells in columns.items()]
    formats = [f"{'<' if number < left else '>'}{width}" for number, width in enumerate(widths)]
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    return ["  " + "  ".join(map(format, row, formats)).rstrip() for row in rows]


def format_tests(table: pd.DataFrame) -> dict[str, list[str]]:
    """The columns of `coefs` under R's headings."""
    letter = "z" if np.isinf(table["df"]).all() else "t"
    errors = table["std_error"]
    columns = {"Estimate": format_numbers(table["estimate"], errors), "Std. Error": format_numbers(errors)}
    columns |= {"df": [f"{df:.1f}" for df in table["df"]]} if letter == "t" else {}
    columns[f"{letter} value"] = [f"{value:.2f}" for value in table["statistic"]]
    return columns | {f"Pr(>|{letter}|)": list(map(format_p, table["p_value"]))}


def wrap(notes: list[str]) -> list[str]:
    return [textwrap.fill(note, 100, initial_indent="  ", subsequent_indent="    ") for note in notes]


def summarise(fit: "Fit") -> str:
    """The printed form of a fit."""
    criterion = "REML criterion" if fit.reml else "Deviance (−2 log-likelihood)"
    groups = {term.group: len(term.levels) for term in fit.model.random}
    counts = "; groups: " + ", ".join(f"{name} {count:,}" for name, count in groups.items()) if groups else ""
    coefs, codings = fit.coefs, describe_codings(fit)
    sections = [
        [describe_method(fit), f"Formula: {fit.formula}", f"{criterion}: {fit.deviance:.1f}"],
        ["Random effects:", *_random_effects(fit)] if groups else [],
        [f"Residual standard deviation: {fit.sigma:.4g}"] if fit.family == "gaussian" and not groups else [],
        ["Fixed effects:", *format_table({"": list(coefs.index), **format_tests(coefs)})] if len(coefs) else [],
        ["Coding:", *wrap(codings)] if codings else [],
        ["Notes:", *wrap(fit.notes)] if fit.notes else [],
    ]
    sections[0] += [f"Simplified to: {fit.model.random_structure}"] * bool(fit.trail)
    sections[0].append(f"Number of obs: {fit.nobs:,}{counts}")
    return "\n\n".join("\n".join(section) for section in sections if section)


def describe_method(fit: "Fit") -> str:
    """The kind of model, how it was estimated, and how it is tested."""
    family, mixed = fit.model.family, bool(fit.model.random)
    engine = " in lme4" if mixed and fit.options.engine == "pymer4" else ""
    if family.name != "gaussian":
        kind, method = ("mixed model", " (Laplace)") if mixed else ("model", "")
        return f"{family.name.capitalize()} {kind} ({family.link} link) fit by ML{method}{engine}; Wald z tests"
    if mixed:
        return f"Linear mixed model fit by {'REML' if fit.reml else 'ML'}{engine}; t tests use Satterthwaite's df"
    return "Linear model fit by least squares"


def describe_codings(fit: "Fit") -> list[str]:
    """What the coefficients compare, and at which values of the other variables."""
    layout, lines = fit.model.layout, []
    explained: set[str] = set()
    for term in filter(None, layout.terms):
        each = [label for label in term if (term, label) in layout.indicators]
        new = [label for label in term if label in layout.codings and label not in {*each, *explained}]
        explained.update(new)
        parts = [f"for each level of {' and '.join(each)}"] * bool(each)
        parts += [_meanings(label, layout.codings[label]) for label in new]
        others = dict.fromkeys(label for other in layout.terms if set(term) < set(other) for label in other)
        where = [_held_at(label, layout.codings.get(label)) for label in others if label not in term]
        if parts or any(place.startswith("at ") for place in where):
            codings = f" ({', '.join(layout.codings[label].name for label in new)})" if new else ""
            lines.append(f"{':'.join(term)}{codings}: {', '.join([*(parts or ['the effect']), *where])}.")
    random = (t.layout for t in fit.model.random)
    slopes = {label for own in random for term in own.terms for label in term if (term, label) not in own.indicators}
    return lines + [
        f"{label} ({coding.name}): {_meanings(label, coding)}."
        for label, coding in layout.codings.items()
        if label in slopes - explained
    ]


def _meanings(label: str, coding: Coding) -> str:
    return listing(
        (f"{label}{s} is {meaning}" for s, meaning in zip(coding.suffixes, coding.meanings, strict=True)), 12
    )


def _held_at(label: str, coding: Coding | None) -> str:
    if coding is None:
        return f"at {label} = 0"
    return f"at {label} = {coding.levels[0]}" if coding.name == "treatment" else f"averaged over {label}"


def _random_effects(fit: "Fit") -> list[str]:
    table = fit.random
    own, pairs = table[table.term2 == ""], table[table.term2 != ""]
    correlations = [
        " ".join(f"{r:5.2f}" for r in pairs.sd_or_correlation[(pairs.group == group) & (pairs.term2 == term)])
        for group, term in zip(own.group, own.term, strict=True)
    ]
    width = max(map(len, correlations))
    columns = {
        "Groups": list(own.group.mask(own.group.eq(own.group.shift()) & (own.group != RESIDUAL), "")),
        "Name": list(own.term),
        "Variance": format_numbers(own.variance),
        "Std.Dev.": format_numbers(own.sd_or_correlation),
    }
    return format_table(
        columns | ({" Corr".ljust(width): [c.ljust(width) for c in correlations]} if width else {}), left=2
    )
