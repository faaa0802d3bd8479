"""One formula in each region of a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from psylm.analysis.models import glmer, lmer
from psylm.errors import PsylmError, check_option, suggestion
from psylm.mixed.fit import Fit
from psylm.mixed.formula import parse_formula
from psylm.mixed.inference import ADJUSTMENTS, adjust_p_values
from psylm.mixed.summary import describe_codings, describe_method, format_p, format_table, format_tests, wrap
from psylm.mixed.terms import INTERCEPT
from psylm.tables.aggregation import by_region
from psylm.tables.words import group_codes, key_text, require_columns, trial_keys


@dataclass(frozen=True, eq=False, repr=False)
class RegionFits:
    """The result of `fit_regions`.

    Attributes:
        fits: Each region's fit.
        adjust: The correction across regions.
        skipped: The regions that were left out, and why.
    """

    fits: Mapping[str, Fit]
    adjust: str
    skipped: Mapping[str, str]

    @property
    def coefs(self) -> pd.DataFrame:
        """Every fit's `coefs`, indexed by region and term, with `p_adjusted` for each term across the regions."""
        return self._stack({region: fit.coefs for region, fit in self.fits.items()})

    def anova(self) -> pd.DataFrame:
        """Every fit's type III tests, laid out and corrected like `coefs`."""
        return self._stack({region: fit.anova() for region, fit in self.fits.items()})

    @property
    def notes(self) -> list[str]:
        """What was skipped, and each fit's notes; those that all fits share stand once."""
        each = {region: fit.notes for region, fit in self.fits.items()}
        shared = [note for note in next(iter(each.values())) if all(note in notes for notes in each.values())]
        own = [f"{region}: {note}" for region, notes in each.items() for note in notes if note not in shared]
        return shared + own + [f"{region}: Not fitted: {reason}." for region, reason in self.skipped.items()]

    def _stack(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(tables, names=["region"])
        table["p_adjusted"] = table.groupby("term").p_value.transform(
            lambda p: adjust_p_values(p.to_numpy(), self.adjust)
        )
        return table

    def __repr__(self) -> str:
        first, table = next(iter(self.fits.values())), self.coefs.reset_index()
        table = table[table.term != INTERCEPT] if table.term.nunique() > 1 else table
        columns = {"Region": list(table.region), "Term": list(table.term), **format_tests(table)}
        columns[f"p ({self.adjust})"] = list(map(format_p, table.p_adjusted))
        lines = [
            describe_method(first),
            f"Formula, in each region: {first.formula}",
            "",
            *format_table(columns, left=2),
        ]
        for heading, notes in {"Contrasts:": describe_codings(first), "Notes:": self.notes}.items():
            lines += ["", heading, *wrap(notes)] if notes else []
        return "\n".join(lines)


def fit_regions(
    formula: str,
    data: pd.DataFrame,
    *,
    regions: Sequence[str] | None = None,
    adjust: str = "holm",
    family: str = "gaussian",
    **options: Any,
) -> RegionFits:
    """Fit one formula in each region, and correct each term's p-values across the regions.

    Args:
        formula: As in `lmer`.
        data: A row per trial and region, as from `by_region`. A table with a row per word is summed by region first.
        regions: The regions to fit, which are the family of tests. By default, all that occur in every condition.
        adjust: "holm" (Holm 1979), "bonferroni", "fdr" or "none".
        family: "gaussian", or a family of `glmer`.
        **options: Those of `lmer` or `glmer`.

    Examples:
        >>> lists = psylm.make_lists(psylm.build("relative_clauses", items=8))
        >>> data = psylm.simulate(lists, subjects=12)
        >>> fits = psylm.fit_regions("log(rt) ~ extraction + (1 | subject)", data, regions=["rc_verb", "main_verb"])
        >>> fits.coefs.xs("extractionobject", level="term").index.tolist()
        ['rc_verb', 'main_verb']
    """
    check_option("adjust", adjust, ADJUSTMENTS)
    check_option("family", family, ("gaussian", "binomial", "poisson"))
    parsed = parse_formula(formula)
    require_columns(data, ["region", *parsed.columns], "fit_regions")
    if "position" in data:
        keys = [*trial_keys(data), "region"]
        named = data[data["region"].notna()]
        if group_codes(named, [*keys, "position"]).max(initial=0) > group_codes(named, keys).max(initial=0):
            data = by_region(data)
            if lost := [name for name in parsed.columns if name not in data]:
                raise PsylmError(
                    f"{lost[0]} varies within a region. Say how to combine it, with by_region(data, sums=…)."
                )
    labels = key_text(data["region"])
    order = key_text(
        pd.Series(
            data["region"].dropna().unique() if data["region"].dtype != "category" else data["region"].cat.categories
        )
    )
    present = [name for name in order if (labels == name).any()]
    chosen = (
        present if regions is None else list(key_text(pd.Series([regions] if isinstance(regions, str) else regions)))
    )

    factors = [name for term in parsed.fixed for label in term for name in parsed.variables[label].columns]
    factors = [name for name in dict.fromkeys(factors) if data[name].dtype.kind not in "iuf"]
    cells = len(data[factors].dropna().drop_duplicates())
    fits, skipped = {}, {}
    for region in chosen:
        if region not in present:
            raise PsylmError(f"The table has no region {region!r}. {suggestion(region, present)}")
        rows = data[(labels == region).to_numpy()]
        if regions is None and len(rows[factors].dropna().drop_duplicates()) < cells:
            skipped[region] = "it does not occur in every condition"
            continue
        try:
            fits[region] = (
                lmer(formula, rows, **options)
                if family == "gaussian"
                else glmer(formula, rows, family=family, **options)
            )
        except PsylmError as error:
            raise PsylmError(
                f"In the region {region}: {error} To leave regions out, name the others in regions=."
            ) from error
    if not fits:
        raise PsylmError("No region occurs in every condition. Name the regions to fit in regions=.")
    return RegionFits(fits, adjust, skipped)
