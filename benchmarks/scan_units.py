"""All 9,984 units of gpt2 against frank2015's single-trial N400, beside a loop of lme4 + lmerTest fits.

    PSYLM_DATA=FOLDER python -m benchmarks.scan_units [--sample N] [--quick]

psylm's time is that of one default call: the base fit, the screen, 1,000 resamples and 10 refits. The loop is timed on
a random sample of units, at the better of 1 and 2 BLAS threads, and scaled to all; it does no resampling. Neither time
includes computing the activations.
"""

import argparse
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import psylm

FORMULA = "n400 ~ surprisal + baseline + log_freq + length + position + (1 | subject)"
TARGET = 500

LOOP = """
suppressMessages(library(lmerTest)); args <- commandArgs(TRUE)
data <- read.csv(args[1], na.strings = ""); formula <- as.formula(paste(args[2], "+ unit"))
invisible(summary(lmer(Reaction ~ Days + (1 | Subject), sleepstudy)))
for (name in grep("^unit_", names(data), value = TRUE)) {
  data$unit <- data[[name]]; start <- Sys.time()
  row <- suppressMessages(suppressWarnings(coef(summary(lmer(formula, data)))))["unit", ]
  cat(as.numeric(Sys.time() - start, units = "secs"), row[c("t value", "df")], "\\n")
}
"""


def loop(table, formula, threads):
    """The seconds, t and df of lmerTest's fit for each `unit_` column."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "data.csv"), index=False)
        environment = os.environ | dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), threads)
        output = subprocess.check_output(["Rscript", "-e", LOOP, path, formula], env=environment, text=True)
    return pd.read_csv(io.StringIO(output), sep=r"\s+", names=["seconds", "statistic", "df"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sample", type=int, default=10, help="how many units the loop fits")
    parser.add_argument("--quick", action="store_true", help="40 sentences, one layer and 2 units in the loop")
    options = parser.parse_args()
    data = psylm.load_dataset("frank2015")
    data = psylm.score(data[data["item"] <= 40] if options.quick else data, "gpt2")
    activations = psylm.activations(data, "gpt2", layers=6 if options.quick else None)

    scan, start = psylm.scan_units, time.perf_counter()  # the name is imported before the clock starts
    units = scan(FORMULA, data, activations)
    ours, method = time.perf_counter() - start, units.attrs["psylm"]["analysis"]

    sample = np.random.default_rng(0).choice(len(units), 2 if options.quick else options.sample, replace=False)
    columns = {f"unit_{unit}": activations.values[activations.rows(data), unit] for unit in sample}
    loops = [loop(data.assign(**columns), method["formula"], threads) for threads in ("1", "2")]
    each = min(fits.seconds.mean() for fits in loops)
    print("| rows | units | psylm | lme4 + lmerTest, a unit | the whole loop, estimated | ratio | target |")
    print("|---|---|---|---|---|---|---|")
    print(
        f"| {method['nobs']:,} | {len(units):,} | {ours:.3g} s | {each:.3g} s (mean of {len(sample)}) "
        f"| {each * len(units):,.0f} s | {each * len(units) / ours:,.0f}x | {TARGET}x |"
    )
    t, df = (units[name].to_numpy()[sample] - loops[0][name] for name in ("statistic", "df"))
    print(f"\nIn the sample, t differs from lmerTest's by at most {t.abs().max():.2g}, and df by {df.abs().max():.2g}.")


if __name__ == "__main__":
    main()
