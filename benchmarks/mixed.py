"""Mixed models beside lme4 + lmerTest and mixedlm: from a formula and a table in memory to p-values.

    PSYLM_DATA=FOLDER python -m benchmarks.mixed [CASE ...] [--alone] [--patience SECONDS]

Each program is warmed up, and gets its best of several runs where runs are short. Each peer gets the better of 1 and
2 BLAS threads. A peer is stopped, and shown with ">", once it is past both the case's target ratio and the patience.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

TARGETS = {"kb07_2x2": 50, "kb07_maximal": 50, "poems_slopes": 50, "bs10_maximal": 30, "verbagg": 30}
TARGETS |= {"poems_intercepts": 10, "insteval": 4}
SECONDS_OF_REPEATS = 1.5

LME4 = """
suppressMessages(library(lmerTest)); args <- commandArgs(TRUE)
data <- read.csv(args[1], na.strings = ""); formula <- as.formula(args[2])
invisible(summary(lmer(Reaction ~ Days + (1 | Subject), sleepstudy)))
invisible(summary(glmer(cbind(incidence, size - incidence) ~ 1 + (1 | herd), cbpp, binomial)))
fit <- function()
  if (args[3] == "gaussian") lmer(formula, data, REML = args[4] == "True") else glmer(formula, data, args[3])
cat("ready\\n"); flush(stdout()); times <- c()
while (sum(times) < as.numeric(args[5])) {
  start <- Sys.time(); suppressMessages(suppressWarnings(coef(summary(fit()))))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times))
"""


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def best(function, budget=SECONDS_OF_REPEATS):
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def run_mixedlm(path, formula, _family, reml, budget):
    import mixedlm

    warnings.simplefilter("ignore")
    data = read(path)
    mixedlm.lmer("Reaction ~ Days + (1 | Subject)", read(Path(path).with_name("sleepstudy.csv.gz"))).summary()
    print("ready", flush=True)
    print(best(lambda: mixedlm.lmer(formula, data, REML=reml == "True").summary(), float(budget)))


def peer(command, limit):
    """The peer's best time, the limit if it ran past that, or None if it cannot fit the model."""
    times = []
    for threads in ("1", "2"):
        environment = os.environ | dict.fromkeys(
            ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), threads
        )
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            process.stdout.readline()
            try:
                if process.wait(limit + SECONDS_OF_REPEATS) == 0:
                    times.append(float(process.stdout.read()))
            except subprocess.TimeoutExpired:
                process.kill()
                times.append(limit)
    return min(times, default=None)


def main():
    import psylm

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--alone", action="store_true", help="time psylm only")
    parser.add_argument("--patience", type=float, default=10)
    options = parser.parse_args()
    folder = Path(os.environ["PSYLM_DATA"])
    cases = json.loads((folder.parent / "reference" / "lme4.json").read_text())
    print("| case | rows | psylm | lme4 + lmerTest | mixedlm | ratio | target |\n|---|---|---|---|---|---|---|")
    for name in options.cases or cases:
        case = cases[name]
        path, family, reml = folder / "mixed" / case["data"], case.get("family", "gaussian"), case.get("reml", True)
        data = read(path)

        def fit(formula=case["formula"], data=data, family=family, reml=reml):
            model = (
                psylm.lmer(formula, data, reml=reml)
                if family == "gaussian"
                else psylm.glmer(formula, data, family=family)
            )
            return model.coefs

        fit()
        ours, target = best(fit), TARGETS.get(name, 1)
        limit = max(options.patience, 1.05 * target * ours)
        arguments = [str(path), case["formula"], family, str(reml), str(SECONDS_OF_REPEATS)]
        times = [None, None]
        if not options.alone:
            times[0] = peer(["Rscript", "-e", LME4, *arguments], limit)
            times[1] = peer([sys.executable, __file__, "mixedlm", *arguments], limit) if family == "gaussian" else None
        cells = ["" if seconds is None else f"{'> ' * (seconds == limit)}{seconds:.3g} s" for seconds in times]
        fastest = min(filter(None, times), default=None)
        ratio = "" if fastest is None else f"{'> ' * (fastest == limit)}{fastest / ours:.1f}x"
        print(f"| {name} | {len(data):,} | {ours:.3g} s | {' | '.join(cells)} | {ratio} | {target}x |", flush=True)


if __name__ == "__main__":
    run_mixedlm(*sys.argv[2:]) if sys.argv[1:2] == ["mixedlm"] else main()
