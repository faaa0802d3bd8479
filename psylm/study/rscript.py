"""An R script that refits models in lme4, and the files that it reads."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from psylm.mixed.covariance import spans
from psylm.mixed.fit import Fit
from psylm.mixed.summary import describe_codings
from psylm.mixed.terms import INTERCEPT

RESERVED = "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA T F"

OPENING = """\
# Refits this study's models in lme4 and lmerTest, and prints their numbers beside psylm's:  Rscript refit.R
# Each file in refit/ holds exactly the rows that a model used, with its response and its coded columns.
# The random terms are those of the final model, after any simplification. The fits stay in the list `fits`.
{label}
suppressPackageStartupMessages(library(lmerTest))

script <- sub("^--file=", "", grep("^--file=.*refit[.]R$", commandArgs(), value = TRUE))
folder <- if (length(script)) dirname(gsub("~+~", " ", script, fixed = TRUE)) else "."
rows <- function(file, ...) {{
  groups <- if (...length()) sapply(c(...), function(group) "factor") else NA
  read.csv(file.path(folder, "refit", file), colClasses = groups, na.strings = "")
}}
search <- list(rhoend = 1e-9, maxfun = 1e5)  # lme4's default search stops a little short of the optimum
linear <- lmerControl("bobyqa", optCtrl = search)
generalised <- glmerControl("bobyqa", optCtrl = search, tolPwrss = 1e-12)

beside <- function(fit, estimate, std_error) {{
  table <- data.frame(coef(summary(fit)), check.names = FALSE)
  print(cbind(table, `psylm estimate` = estimate, `psylm SE` = std_error), digits = 4)
}}
options(width = 160)
fits <- list()
"""


def r_files(fits: Mapping[str, Fit], comparisons: Sequence[Sequence[str]]) -> dict[str, str | pd.DataFrame]:
    """refit.R and a table of rows for each fit. The fits' names must suit files; `comparisons` lists names to test.

    R's code holds only names made here. Users' text stands in comments, each of one line, and nowhere else.
    """
    simulated = any(fit.simulated for fit in fits.values())
    parts = [OPENING.format(label="# THE DATA ARE SIMULATED.\n" * simulated)]
    files: dict[str, str | pd.DataFrame] = {}
    for name, fit in fits.items():
        code, files[f"refit/{name}.csv"] = _refit(name, fit)
        parts.append(code)
    for names in comparisons:
        parts.append(f"print(anova({', '.join(f'fits${_quoted(name)}' for name in names)}))\n")
    return {"refit.R": "\n".join(parts), **files}


class _Columns:
    """A model's columns under names that R reads as they are."""

    def __init__(self) -> None:
        self.values: dict[str, np.ndarray] = {}
        self.labels: dict[str, str] = {}

    def add(self, label: str, values: np.ndarray) -> str:
        """The column's name in R. One that stands in several terms is kept once."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", label.replace(":", "_by_")).strip("_")[:80]
        stem = stem if stem[:1].isalpha() and stem not in RESERVED.split() and stem[:3] != "NA_" else f"x{stem}"
        for name in itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2))):
            if name not in self.values or (self.labels[name] == label and np.array_equal(self.values[name], values)):
                self.values[name], self.labels[name] = values, label
                return name
        raise AssertionError

    def terms(self, labels: Sequence[str], matrix: np.ndarray) -> str:
        """Columns as a sum that begins with 1 or 0, for an intercept or none."""
        names = [self.add(label, values) for label, values in zip(labels, matrix.T, strict=True) if label != INTERCEPT]
        return " + ".join([str(int(INTERCEPT in labels)), *names])


def _refit(name: str, fit: Fit) -> tuple[str, pd.DataFrame]:
    model, columns = fit.model, _Columns()
    response = columns.add(fit.response, model.family.values)
    if np.ndim(model.family.trials):
        response = f"cbind({response}, {columns.add('failures', model.family.trials - model.family.values)})"
    terms, groups = [columns.terms(model.names, model.fixed)], []
    if model.formula.offsets:
        terms.append(f"offset({columns.add('offset', model.offset)})")
    for term in model.random:
        group = columns.add(term.group, _group_labels(term.levels)[term.codes])
        groups.append(group)
        terms += [f"({columns.terms(term.names[at], term.values[:, at])} | {group})" for at in spans(term.block_sizes)]

    linear = fit.family == "gaussian"
    settings = [f"family = {fit.family}"] * (not linear)
    if model.random:
        settings += [f"REML = {str(fit.reml).upper()}", "control = linear"] if linear else ["control = generalised"]
    function = ("lm" if linear else "glm") + "er" * bool(model.random)
    comments = [fit.formula, *describe_codings(fit), *fit.notes]
    comments += [f"{short} is {label}" for short, label in columns.labels.items() if short != label]
    target, coefs = f"fits${_quoted(name)}", fit.coefs
    lines = [
        f'cat("\\n==", {_quoted(name)}, "==\\n")',
        *("# " + "".join(letter if letter.isprintable() else " " for letter in comment) for comment in comments),
        f"data <- rows({', '.join(map(_quoted, [f'{name}.csv', *dict.fromkeys(groups)]))})",
        f"{target} <- {function}({response} ~ {' + '.join(terms)}, {', '.join(['data', *settings])})",
        f"beside({target}, {_vector(coefs['estimate'])}, {_vector(coefs['std_error'])})",
    ]
    table = pd.DataFrame(columns.values)
    if fit.simulated and "simulated" not in table:
        table["simulated"] = True
    return "\n".join(lines) + "\n", table


def _group_labels(levels: Sequence[tuple[str, ...]]) -> np.ndarray:
    """The levels' own labels or, if R in some locale might misread or merge any, numbers."""
    labels = [":".join(level) for level in levels]
    plain = len(set(labels)) == len(labels) and all(re.fullmatch(r"(?a)\w[\w./:-]*", label) for label in labels)
    return np.array(labels if plain else [str(number + 1) for number in range(len(labels))], dtype=object)


def _quoted(name: str) -> str:
    assert re.fullmatch(r"(?a)[\w.+-]+", name), name
    return f'"{name}"'


def _vector(values: pd.Series) -> str:
    return f"c({', '.join(f'{value:.8g}' if np.isfinite(value) else 'NA' for value in values)})"
