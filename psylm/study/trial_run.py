"""A study tried out quickly, so that a wrong column, level or region is found before any slow step.

Random numbers stand in for the models' scores, and fits without random effects for the mixed models.
"""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psylm.analysis.regions import RegionFits
from psylm.errors import PsylmError, suggestion
from psylm.mixed.fit import Fit
from psylm.mixed.fitting import estimate
from psylm.mixed.formula import parse_formula
from psylm.mixed.limits import MEMORY_LIMIT
from psylm.mixed.options import Options
from psylm.mixed.specification import specify
from psylm.study.analyses import Results, arguments, one_fit, perform
from psylm.study.keys import Table
from psylm.study.kinds import ANALYSES, FIGURES, FITS, Kind, Step
from psylm.study.preparation import Inputs, Tables
from psylm.study.robustness import chosen_terms, grid, transformed
from psylm.tables.aggregation import by_region
from psylm.tables.words import group_codes, key_text, provenance, require_columns, text_keys, with_columns

STAND_IN = {"model": "a stand-in"}


def try_out(inputs: Inputs) -> None:
    """Refuse a study in which any step would fail on these inputs, as far as that can be told quickly."""
    study, tables = inputs.study, Tables(inputs, _random_scores)
    results: Results = {}
    with warnings.catch_warnings(action="ignore"):
        if study.rehearsal:
            with tempfile.TemporaryDirectory() as folder:
                inputs.export(Path(folder))
        require_columns(tables.data, [], "A study")
        for steps, kinds in ((study.analyses, ANALYSES), (study.figures, FIGURES)):
            for step in steps.values():
                _try_step(step, kinds[step.kind], tables, results)


def _random_scores(words: pd.DataFrame, **options: Any) -> pd.DataFrame:
    suffix = f"_{options['name']}" if options.get("name") else ""
    measures = list(np.atleast_1d(options.get("measures", ["surprisal", "pll"])))
    if "continuations" in measures:
        measures.remove("continuations")
    lags = ["", *(f"_lag{lag + 1}" for lag in range(options.get("lags", 0)))]
    word = group_codes(words, [*text_keys(words), *(["position"] if "position" in words else [])])
    random = np.random.default_rng(len(words.columns))
    columns = {f"{name}{suffix}{lag}": random.uniform(1, 9, len(words))[word] for name in measures for lag in lags}
    columns |= {f"unknown{suffix}": np.zeros(len(words), dtype=bool)}
    return with_columns(words, {name: values for name, values in columns.items() if name not in words}, STAND_IN)


def _try_step(step: Step, kind: Kind, tables: Tables, results: Results) -> None:
    names = [name for key in kind.results for name in np.atleast_1d(step.options.get(key, []))]
    if kind.quick is not None and all(name in results for name in names) and "pilot" not in step.options:
        perform(step, kind, tables, results, **kind.quick)
        return
    given = arguments(step, kind, tables)
    for name in [name for name in kind.columns if name in given]:
        with tables.study.at(f"{step.at}.{name}"):
            require_columns(given[next(iter(kind.tables))], _columns(name, given[name]), "This")
    with tables.study.at(step.at):
        if step.kind in (*FITS, "fit_regions") and (fit := _plain_fits(step.kind, given)):
            results[step.name] = fit
        elif step.kind == "robustness":
            formula = tables.study.analyses[given["fit"]].options["formula"]
            grid(given.get("cutoffs", {}), len(transformed(formula, given.get("transforms", ["raw"]))))
            if given["fit"] in results:
                chosen_terms(one_fit(results[given["fit"]], given.get("region")), given.get("terms"))


def _columns(parameter: str, value: Any) -> list[str]:
    """The columns that an option names."""
    if parameter == "formula":
        return parse_formula(value if "~" in value else f"{value} ~ 1").columns
    if isinstance(value, dict):  # models by name, which may be terms
        return [name for terms in value.values() for name in np.atleast_1d(terms).tolist() if name.isidentifier()]
    return np.atleast_1d(value or []).tolist()


def _plain_fits(kind: str, given: Table) -> Fit | RegionFits | None:
    """The fits without their random effects, or None if they would rest on the stand-in scores."""
    data, formula = given["data"], parse_formula(given["formula"])
    parts = {"": data}
    if kind == "fit_regions":
        require_columns(data, ["region"], "fit_regions")
        known = list(filter(None, key_text(data["region"]).unique()))
        for region in given.get("regions", []):
            if region not in known:
                spillover = ' Spillover needs data.by = "region" and data.spillover = 1.' * ("+" in region)
                raise PsylmError(f"The table has no region {region!r}. {suggestion(region, known)}{spillover}")
        summed = by_region(data) if "position" in data and "n_words" not in data else data
        parts = {region: summed[key_text(summed["region"]) == region] for region in given.get("regions", [])}
    made = provenance(data).get("columns", {})
    if not parts or any(made.get(name) == STAND_IN for name in formula.columns):
        return None
    family = given.get("family", "binomial" if kind == "glmer" else "gaussian")
    options = Options(family, False, given.get("contrasts", "centred"), (), "psylm", MEMORY_LIMIT)
    fits = {}
    for region, rows in parts.items():
        require_columns(rows, formula.columns, "The formula")
        model = specify(formula, rows, family, options.contrasts, given.get("memory_limit", MEMORY_LIMIT))
        fits[region] = Fit(plain := replace(model, random=()), estimate(plain, options), options)
    return RegionFits(fits, "none", {}) if kind == "fit_regions" else fits[""]
