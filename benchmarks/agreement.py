"""Is psylm's criterion ever worse than lme4's, on designs that are hard for an optimiser?

    python -m benchmarks.agreement [--designs 300] [--first 0] [--family gaussian]

Needs Rscript with lmerTest and jsonlite.
"""

import argparse

import numpy as np
import pandas as pd

import psylm
from tests.mixed.designs import lme4_deviance, simulated_case
from tests.mixed.r import run_r

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--designs", type=int, default=300)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--family", default="gaussian", choices=["gaussian", "binomial", "poisson"])
options = parser.parse_args()
family = options.family

cases = {f"d{seed}": simulated_case(seed, family) for seed in range(options.first, options.first + options.designs)}
tables = {name: case.data for name, case in cases.items()}
theirs = run_r(tables, {name: lme4_deviance(name, case, family) for name, case in cases.items()})

rows = []
for name, case in cases.items():
    row = {"design": name, "hazard": case.hazard, "lme4_failed": isinstance(theirs[name], str)}
    try:
        if family == "gaussian":
            fit = psylm.lmer(case.formula, case.data, reml=case.reml)
        else:
            fit = psylm.glmer(case.formula, case.data, family=family)
    except psylm.PsylmError as error:
        print(f"{name} refused: {error}")
        rows.append(row | {"refused": True})
    else:
        excess = np.nan if row["lme4_failed"] else fit.deviance - theirs[name]
        rows.append(row | {"excess": excess, "singular": fit.singular, "unconverged": not fit.converged})

results = pd.DataFrame(rows).set_index("design")
tolerance = 0.001 if family == "gaussian" else 0.01
results = results.assign(designs=True, worse=results.excess > tolerance, better=results.excess < -tolerance)
counts = results.drop(columns=["hazard", "excess"]).eq(True).groupby(results.hazard).sum()
print(pd.concat([counts, counts.sum().to_frame("all").T]).to_string())
print(f"Largest excess over lme4: {results.excess.max():.2g} ({results.excess.idxmax()})")
if results.worse.any():
    print(results.loc[results.worse, ["hazard", "excess"]].to_string())
