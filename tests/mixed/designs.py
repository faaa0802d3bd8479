"""Seeded designs that are hard for an optimiser, for the tests and for benchmarks/agreement.py."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SLOPES = [["a"], ["a"], ["x"], ["a", "b"], ["a", "x"], ["a", "b", "a:b"], []]
HAZARDS = ["plain", "zero variances", "perfect correlations", "missing cells", "bad scales", "huge variances"]


class Case(NamedTuple):
    hazard: str
    formula: str
    data: pd.DataFrame
    reml: bool


def simulated_case(seed, family="gaussian"):
    """A 2 × 2 Latin square with a covariate, crossed random effects and one of the `HAZARDS`."""
    random = np.random.default_rng(seed)
    hazard = HAZARDS[seed % len(HAZARDS)]
    subjects, items = random.integers(6, 36), 4 * random.integers(3, 9)
    subject, item = np.indices((subjects, items)).reshape(2, -1)
    cell = (subject + item) % 4
    data = pd.DataFrame({"subject": subject, "item": item, "a": cell % 2 - 0.5, "b": cell // 2 - 0.5})
    data["x"] = random.normal(size=len(data))
    linear = 0.4 * data.a - 0.2 * data.b + 0.3 * data.x
    terms = []
    for group in ("subject", "item"):
        slopes = SLOPES[random.integers(len(SLOPES))]
        columns = np.column_stack([np.ones(len(data)), *(data[slope.split(":")].prod(axis=1) for slope in slopes)])
        root = random.normal(size=(len(slopes) + 1,) * 2) * random.choice([0.1, 0.3, 0.8], (len(slopes) + 1, 1))
        if hazard == "zero variances":
            root[random.random(len(root)) < 0.6] = 0
        elif hazard == "perfect correlations":
            root[:, 1:] = 0
        elif hazard == "huge variances" and family == "gaussian":
            root *= 10.0 ** random.integers(1, 5)
        effects = random.normal(size=(data[group].max() + 1, len(root))) @ root.T
        linear += (columns * effects[data[group]]).sum(axis=1)
        terms.append(f"({' + '.join(['1', *slopes])} {'||' if slopes and random.random() < 0.25 else '|'} {group})")
    if family == "gaussian":
        data["y"] = 5 + linear + random.normal(size=len(data))
    else:
        data["y"] = (
            random.poisson(np.exp(linear)) if family == "poisson" else random.binomial(1, 1 / (1 + np.exp(-linear)))
        )
    if hazard == "missing cells":
        lost = random.random((subjects, 4)) < 0.25
        lost[:, 3] |= random.random() < 0.3
        data = data[~lost[subject, cell] & (random.random(len(data)) < 0.85)]
    elif hazard == "bad scales":
        data["x"] = (data.x + random.choice([0, 5, 200])) * 10.0 ** random.integers(-4, 5)
        data["y"] *= 10.0 ** random.integers(-6, 7) if family == "gaussian" else 1
    return Case(hazard, f"y ~ a * b + x + {' + '.join(terms)}", data, bool(random.random() < 0.7))


def lme4_deviance(name, case, family="gaussian"):
    """R code for the deviance that lme4 reaches, with its defaults, on the table called `name`."""
    if family == "gaussian":
        return f"-2 * logLik(lme4::lmer({case.formula}, {name}, REML = {str(case.reml).upper()}))[1]"
    return f"-2 * logLik(glmer({case.formula}, {name}, {family}, control = glmerControl(tolPwrss = 1e-9)))[1]"
