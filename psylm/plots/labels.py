"""What columns and coefficients are called in print. Figures, tables and sentences share these names."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from psylm.mixed.fit import Fit
from psylm.mixed.formula import parse_formula
from psylm.mixed.model import Model
from psylm.tables.words import label_text

Labels = Mapping[str, str] | None

ALPHA = 0.05  # a test counts as significant below this
AMPLITUDES = ("n400", "p600", "lan", "elan", "epnp", "pnp")


@dataclass(frozen=True)
class Quantity:
    """A measured column: its name in running text, its unit if that is known, and the words for less and more."""

    name: str
    unit: str = ""
    comparatives: tuple[str, str] = ("lower", "higher")

    @property
    def heading(self) -> str:
        return self.name[:1].upper() + self.name[1:] + (f" ({self.unit})" if self.unit else "")


_TIMES = {"rt": "reading time", "rt_residual": "residual reading time", "question_rt": "response time"}


def quantity(column: str, record: Mapping[str, Any], labels: Labels = None, unit: str | None = None) -> Quantity:
    """What a column measures, from the word table's conventions and the record of how it was made."""
    base, made = column.removesuffix("_raw"), record.get("columns", {}).get(column, {})
    if base in _TIMES:
        known = Quantity(_TIMES[base], "ms", ("shorter", "longer"))
    elif base.lower() in AMPLITUDES or made.get("unit") == "µV":
        name = base.upper() if base.lower() in AMPLITUDES else base
        known = Quantity(f"{name} amplitude", "µV", ("more negative", "more positive"))
    else:
        known = Quantity("accuracy" if base == "correct" else column, made.get("unit") or "")
    return Quantity((labels or {}).get(column, known.name), known.unit if unit is None else unit, known.comparatives)


def renamed(value: object, labels: Labels) -> str:
    """A name or a level, as the user wants it printed."""
    text = label_text(value)
    return str((labels or {}).get(text, text))


def model_scale(fit: Fit, labels: Labels = None) -> str:
    """What a fit's estimates are measured in: "ms", "log(rt)" or "log odds"."""
    if fit.family != "gaussian":
        return "log odds" if fit.family == "binomial" else "log count"
    unit = quantity(fit.response_column, fit.provenance).unit if fit.response == fit.response_column else ""
    return unit or renamed(fit.response, labels)


def condition_of(fit: Fit) -> str:
    """What a reader must know before trusting a fit, in a word or two."""
    return "not converged" if not fit.converged else "singular fit" if fit.singular else ""


class Part(NamedTuple):
    """One variable's share in a coefficient.

    Attributes:
        variable: Its label in the formula.
        kind: "slope", "basis" (one of a curve's columns), "level" (within one level), "pair" or "contrast".
        detail: The column, level or comparison, in words.
        pair: For a pair, the level that is subtracted and the level from which it is.
        weight: For a pair, the coefficient over their difference.
    """

    variable: str
    kind: str
    detail: str = ""
    pair: tuple[str, str] = ("", "")
    weight: float = 1.0


def _compared(pair: Sequence[str], weight: float, labels: Labels) -> str:
    detail = f"{renamed(pair[1], labels)} − {renamed(pair[0], labels)}"
    return detail if np.isclose(weight, 1) else f"{weight:.3g} × [{detail}]"


def coefficient_parts(model: Model, labels: Labels = None) -> dict[str, tuple[Part, ...]]:
    """What each fixed coefficient is made of. The intercept has no parts."""
    layout = model.layout

    def parts(term: tuple[str, ...], variable: str) -> list[Part]:
        if variable not in layout.codings:
            columns = layout.suffixes[variable]
            return [Part(variable, "slope" if len(columns) == 1 else "basis", column) for column in columns]
        coding = layout.codings[variable]
        if (term, variable) in layout.indicators:
            return [Part(variable, "level", renamed(level, labels), (level, level)) for level in coding.levels]
        hypotheses = np.linalg.inv(np.column_stack([np.ones(len(coding.levels)), coding.matrix]))[1:]
        found = []
        for weights, suffix, meaning in zip(hypotheses, coding.suffixes, coding.meanings, strict=True):
            if (np.abs(weights) > 1e-9).sum() != 2:
                found.append(Part(variable, "contrast", suffix if coding.name == "custom" else meaning))
                continue
            pair, weight = (coding.levels[weights.argmin()], coding.levels[weights.argmax()]), float(weights.max())
            found.append(Part(variable, "pair", _compared(pair, weight, labels), pair, weight))
        return found

    # R varies the first variable fastest.
    columns = (c[::-1] for term in layout.terms for c in itertools.product(*(parts(term, v) for v in term[::-1])))
    return {name: column for name, column in zip(layout.names, columns, strict=True) if name in model.names}


def term_record(model: Model) -> dict[str, list[dict[str, Any]]]:
    """What each coefficient's name in print is made of, as plain JSON that a result can keep without its model."""
    every = coefficient_parts(model)
    alone = {parts[0] for parts in every.values() if len(parts) == 1}

    def entry(part: Part, crossed: bool) -> dict[str, Any]:
        # In an interaction, a two-level factor's comparison has been spelt out in its own row.
        usual = part.kind == "pair" and part.pair == model.codings[part.variable].levels and np.isclose(part.weight, 1)
        if crossed and usual and part in alone:
            return {"variable": part.variable}
        own: dict[str, Any] = {"level" if part.kind == "level" else "detail": part.detail}
        own = {"pair": list(part.pair), "weight": part.weight} if part.kind == "pair" else own
        return {"variable": part.variable, **own}

    return {name: [entry(part, len(parts) > 1) for part in parts] for name, parts in every.items()}


def recorded_labels(record: Mapping[str, Sequence[Mapping[str, Any]]], labels: Labels) -> dict[str, str]:
    """The name in print of each coefficient in a `term_record`."""

    def label(part: Mapping[str, Any]) -> str:
        if "pair" in part:
            detail = _compared(part["pair"], part["weight"], labels)
        else:
            detail = renamed(part["level"], labels) if "level" in part else part.get("detail", "")
        return renamed(part["variable"], labels) + f" ({detail})" * bool(detail)

    return {
        name: (labels or {}).get(name, " × ".join(map(label, parts)) or "Intercept") for name, parts in record.items()
    }


def term_labels(model: Model, labels: Labels = None) -> dict[str, str]:
    """Each coefficient's name in print: "clause (object − subject)" for "clauseobject"."""
    return recorded_labels(term_record(model), labels)


def coefficient_label(term: str, labels: Labels, method: Mapping[str, Any]) -> str:
    """A coefficient of an analysis that keeps no model, with its comparison if that was recorded."""
    known = recorded_labels(method.get("coefficients", {}), labels)
    return known.get(term) or crossed_label(term, labels, method.get("formula", ""))


def crossed_label(term: str, labels: Labels, formula: str = "") -> str:
    """A term or coefficient without its model: "a × b" for "a:b" and, given the formula, "a (x)" for "ax"."""
    variables = sorted(parse_formula(formula).variables, key=len, reverse=True) if formula else []

    def label(name: str) -> str:
        stem = next((variable for variable in variables if name.startswith(variable)), name)
        return renamed(stem, labels) + f" ({renamed(name[len(stem) :], labels)})" * (stem != name)

    return (labels or {}).get(term) or " × ".join(map(label, re.split(r":(?![^(]*\))", term)))
