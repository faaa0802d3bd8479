"""A fit's coefficients in sentences. A direction or a size is given only where the test and the model support it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, suggestion
from psylm.mixed.fit import Fit
from psylm.mixed.variances import collapsed_components
from psylm.plots.labels import Labels, Part, Quantity, coefficient_parts, quantity, renamed, term_labels
from psylm.reporting import numbers
from psylm.reporting.numbers import ALPHA, amount, apa, p_of
from psylm.reporting.text import italic, joined

UNCONVERGED = "did not converge, so its tests are not interpreted"


@dataclass(frozen=True)
class Effects:
    """The wording of one fit's coefficients. Clauses start in lower case, or with a name of the user's."""

    fit: Fit
    labels: Labels = None
    unit: str | None = None

    @cached_property
    def parts(self) -> dict[str, tuple[Part, ...]]:
        return coefficient_parts(self.fit.model, self.labels)

    @cached_property
    def centre(self) -> float:
        """The average prediction of the fixed effects, on the model's scale."""
        return float(np.mean(self.fit.model.fixed @ self.fit.estimates.coefficients + self.fit.model.offset))

    def back(self, values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.fit.back_transform(np.asarray(values))

    @cached_property
    def sense(self) -> int:
        """1 if the measured column rises with the model's scale, −1 if it falls (as for 1/rt), 0 if neither is sure."""
        values = self.fit.model.family.values
        if self.fit.family != "gaussian":
            return 1
        try:
            column = self.fit.model.frame[self.fit.response_column].to_numpy(float)
            if not np.allclose(self.back(values), column, rtol=1e-6):  # as for x^2, where x takes both signs
                return 0
        except (PsylmError, ValueError, TypeError):
            return 0
        steps = np.sign(np.diff(self.back(np.unique(values.round(9)))))
        return int(np.sign(steps.sum())) if np.ptp(steps[steps != 0]) == 0 else 0

    @cached_property
    def measure(self) -> Quantity:
        fit = self.fit
        if fit.family == "binomial" and fit.response != "correct":
            success = _success(fit, self.labels)
            return Quantity((self.labels or {}).get(fit.response, f"the probability of {success}"))
        if fit.family == "poisson":
            return Quantity((self.labels or {}).get(fit.response, f"the rate of {fit.response}"))
        if not self.sense:
            return Quantity(renamed(fit.response, self.labels))
        return quantity(fit.response_column, fit.provenance, self.labels, self.unit)

    @property
    def untransformed(self) -> bool:
        return self.fit.family == "gaussian" and self.fit.response == self.fit.response_column

    def clauses(self, coefs: pd.DataFrame, terms: Sequence[str] | None) -> list[str]:
        """A clause for each coefficient but the intercept, or for each of `terms`, which may name whole terms."""
        term_of = {name: ":".join(part.variable for part in parts) for name, parts in self.parts.items()}
        for term in terms or ():
            if term not in {*term_of, *term_of.values()}:
                raise PsylmError(f"The model has no term {term!r}. {suggestion(term, term_of)}")
        chosen = [n for n, term in term_of.items() if (term if terms is None else n in terms or term in terms)]
        if terms is None and not chosen:
            chosen = list(term_of)
        return [self.clause(name, {**coefs.loc[name].to_dict(), "term": name}) for name in chosen]

    def clause(self, name: str, row: Mapping[str, Any]) -> str:
        parts, label = self.parts[name], term_labels(self.fit.model, self.labels)[name]
        if not self.fit.converged:
            return f"for {label}, {apa(row)}"
        significant, rises = p_of(row) < ALPHA, row["estimate"] * (self.sense or 1) > 0
        active = [part for part in parts if part.kind != "level"]
        # With columns dropped, or a variable in several forms, one coefficient is not the comparison that it names.
        plain = len(self.fit.model.names) == len(self.fit.model.layout.names) and not any(map(self._curved, active))
        kinds = [part.kind for part in active] if plain else []
        where = self._conditions(parts) if plain else ""
        if kinds == ["pair"]:
            claim = self._difference(active[0], row, significant, rises, where)
        elif kinds == ["slope"]:
            claim = self._slope(active[0], row, significant, rises, where)
        elif len(kinds) > 1 and set(kinds) <= {"pair", "slope"}:
            claim = self._interaction(active, row, significant, where)
        else:
            sign = "positive" if row["estimate"] > 0 else "negative"
            subject = f"the coefficient of {label}" if parts else "the intercept"
            claim = f"{subject} {f'was {sign}' if significant else 'did not differ significantly from zero'}"
        odds = self.fit.family == "binomial" and significant and kinds in (["pair"], ["slope"])
        ratio = np.exp(row["estimate"] / active[0].weight) if odds else np.nan
        return f"{claim}, {apa(row)}" + f", {italic('OR')} = {numbers.number(ratio, numbers.decimals(ratio))}" * bool(
            odds
        )

    def _name(self, part: Part) -> str:
        return renamed(part.variable, self.labels)

    def _curved(self, part: Part) -> bool:
        formula = self.fit.model.formula
        others = {label for term in formula.fixed for label in term} - {part.variable}
        return any(set(formula.variables[part.variable].columns) & set(formula.variables[o].columns) for o in others)

    def _held(self, parts: Sequence[Part]) -> dict[str, str | None]:
        """The variables that interact with a term, and where its coefficient holds them: None for their average."""
        layout, own, held = self.fit.model.layout, {part.variable for part in parts}, dict[str, str | None]()
        for other in (other for term in layout.terms if own < set(term) for other in term if other not in own):
            coding = layout.codings.get(other)
            held[other] = "0" if coding is None else coding.levels[0] if coding.name == "treatment" else None
        return held

    def _conditions(self, parts: Sequence[Part]) -> str:
        held = self._held(parts)
        fixed = [f"{self._name(part)} = {part.detail}" for part in parts if part.kind == "level"]
        fixed += [f"{renamed(n, self.labels)} = {renamed(at, self.labels)}" for n, at in held.items() if at is not None]
        averaged = [renamed(name, self.labels) for name, at in held.items() if at is None]
        said = [f"at {joined(fixed)}"] * bool(fixed) + [f"averaged over {joined(averaged)}"] * bool(averaged)
        return f" ({', '.join(said)})" if said else ""

    def _difference(self, part: Part, row: Mapping[str, Any], significant: bool, rises: bool, where: str) -> str:
        low, high = (renamed(level, self.labels) for level in part.pair)
        measure, factor = self.measure, self._name(part)
        if not significant:
            return f"{measure.name} did not differ significantly between the {high} and {low} levels of {factor}{where}"
        size = ""
        if self.untransformed and measure.unit:
            size = f"{amount(abs(row['estimate']) / part.weight, measure.unit)} "
        elif self.sense and measure.unit and self.fit.family == "gaussian" and (means := self._means(part, row)):
            size = f"about {amount(abs(means[1] - means[0]), measure.unit)} "
        return f"{measure.name} was {size}{measure.comparatives[int(rises)]} for {high} than for {low} {factor}{where}"

    def _means(self, part: Part, row: Mapping[str, Any]) -> list[float]:
        """The two marginal means, transformed back, provided that their difference is the one that was tested."""
        parts = self.parts[row["term"]]
        at = {name: level for name, level in self._held(parts).items() if name in self.fit.model.codings and level}
        at |= {other.variable: other.pair[0] for other in parts if other.kind == "level"}
        try:
            means = self.fit.marginal_means(part.variable, at={**at, part.variable: list(part.pair)})[
                "estimate"
            ].to_numpy()
        except PsylmError:
            return []
        tested = abs(np.diff(means)[0] * part.weight - row["estimate"]) < 0.01 * abs(row["estimate"])
        return list(self.back(means)) if tested and np.isfinite(self.back(means)).all() else []

    def _slope(self, part: Part, row: Mapping[str, Any], significant: bool, rises: bool, where: str) -> str:
        measure, variable = self.measure, self.fit.model.formula.variables[part.variable]
        name, step = self._name(part), "unit"
        if part.variable == f"scale({variable.columns[0]})":
            name, step = (
                (self.labels or {}).get(part.variable) or renamed(variable.columns[0], self.labels),
                "standard deviation",
            )
        elif part.variable in variable.columns:
            step = quantity(part.variable, self.fit.provenance).unit or "unit"
            step = {"bits": "bit", "nats": "nat"}.get(step, step)
        if not significant:
            return f"{measure.name} was not significantly related to {name}{where}"
        size = ""
        if self.untransformed and measure.unit:
            size = f", by {amount(abs(row['estimate']), measure.unit)} per {step}"
        elif self.sense and measure.unit and self.fit.family == "gaussian" and " = " not in where:
            # The slope in ms depends on where it is taken, and means something only for a step within the data.
            change = abs(np.diff(self.back(self.centre + np.array([-0.5, 0.5]) * row["estimate"]))[0])
            if np.isfinite(change) and np.ptp(self.fit.model.fixed[:, self.fit.model.names.index(row["term"])]) >= 1:
                size = f", by about {amount(change, measure.unit)} per {step} at the average {measure.name}"
        signed = measure.comparatives[0].startswith("more")
        verb = (
            f"became {measure.comparatives[int(rises)]} with higher"
            if signed
            else f"{'in' if rises else 'de'}creased with"
        )
        return f"{measure.name} {verb} {name}{where}{size}"

    def _interaction(self, active: Sequence[Part], row: Mapping[str, Any], significant: bool, where: str) -> str:
        codings = self.fit.model.codings
        several = [part.kind == "pair" and len(codings[part.variable].levels) > 2 for part in active]
        names = (self._name(p) + f" ({p.detail})" * many for p, many in zip(active, several, strict=True))
        subject = f"the interaction of {joined(names)}{where}"
        if not significant or len(active) > 2:
            return f"{subject} was {'' if significant else 'not '}significant"
        first, second = active[::-1] if [part.kind for part in active] == ["pair", "slope"] else active
        low, high = (renamed(level, self.labels) for level in first.pair)
        what = f"the difference {high} − {low}" if first.kind == "pair" else f"the slope of {self._name(first)}"
        low, high = (renamed(level, self.labels) for level in second.pair)
        when = f"for {high} than for {low}" if second.kind == "pair" else f"at higher {self._name(second)}"
        # An interaction belongs to the scale on which it was tested, so it is never put into ms.
        scale = {"binomial": "log odds", "poisson": "log rate"}.get(
            self.fit.family, renamed(self.fit.response, self.labels)
        )
        scale = self.measure.name if self.untransformed else scale
        return f"{subject} was significant: in {scale}, {what} was more {'positive' if row['estimate'] > 0 else 'negative'} {when}"


def _success(fit: Fit, labels: Labels) -> str:
    """What a binomial model counts."""
    if fit.response != fit.response_column:
        return f"a success in {fit.response}" if fit.response.startswith("cbind") else fit.response
    outcomes = fit.model.frame[fit.response].to_numpy(object)[fit.model.family.values == 1]
    named = len(outcomes) and isinstance(outcomes[0], str)
    return renamed(fit.response, labels) + (f" = {renamed(outcomes[0], labels)}" if named else "")


def cautions(fit: Fit, model: str = "The model") -> list[str]:
    """What is wrong with a fit, in sentences."""
    said = [f"{model} {UNCONVERGED}."] * (not fit.converged)
    if collapsed := collapsed_components(fit.model, fit.estimates):
        said.append(f"{model} had a singular fit: {joined(collapsed)}.")
    return said
