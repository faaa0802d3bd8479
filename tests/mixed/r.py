"""Live R as a reference: lme4, lmerTest and emmeans, run on tables and R code that the caller gives."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

PRELUDE = """
suppressMessages({library(lmerTest); library(jsonlite); library(splines)})
load_table <- function(name) {
  data <- read.csv(paste0(name, ".csv"), na.strings = "", check.names = FALSE, stringsAsFactors = TRUE)
  for (column in names(data)) if (is.factor(data[[column]]) && nlevels(data[[column]]) %in% 2:20) {
    contrasts(data[[column]]) <- contr.treatment(levels(data[[column]])) - 1 / nlevels(data[[column]])
  }
  data
}
tight <- lmerControl("bobyqa", calc.derivs = FALSE, optCtrl = list(rhoend = 1e-9, maxfun = 1e5))
attempt <- function(code) tryCatch(suppressMessages(suppressWarnings(code)), error = conditionMessage)
out <- list()
"""


def run_r(tables, expressions, setup=""):
    """Each R expression's value, or its error's text. The tables are variables; their factors have centred codes."""
    lines = [PRELUDE, *(f'{name} <- load_table("{name}")' for name in tables), setup]
    lines += [f"out[[{number}]] <- attempt({{{code}}})" for number, code in enumerate(expressions.values(), 1)]
    lines.append('write_json(out, "out.json", auto_unbox = TRUE, digits = I(15), na = "null", force = TRUE)')
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "script.R").write_text("\n".join(lines))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(["Rscript", "script.R"], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        values = json.loads(Path(folder, "out.json").read_text())
    tidy = (pd.DataFrame(v) if isinstance(v, list) and v and isinstance(v[0], dict) else v for v in values)
    return dict(zip(expressions, tidy, strict=True))
