"""Lists as plain tables: one with a row per trial, and one with a row per word."""

import pandas as pd

from psylm.stimuli.exporters.folder import Files
from psylm.stimuli.exporters.settings import Settings
from psylm.stimuli.exporters.trials import Experiment
from psylm.tables.columns import as_names
from psylm.tables.words import TEXT_KEYS, provenance


def csv_files(experiment: Experiment, _: Settings) -> Files:
    """The two tables as CSV."""
    return {"trials.csv": _trials(experiment), "words.csv": experiment.table}


def xlsx_files(experiment: Experiment, _: Settings) -> Files:
    """The two tables as Excel workbooks."""
    return {"trials.xlsx": _trials(experiment), "words.xlsx": experiment.table}


def _trials(experiment: Experiment) -> pd.DataFrame:
    designs = provenance(experiment.table).get("design", {}).values()
    factors = [factor for design in designs for factor in design.get("factors", {})]
    lines = [experiment.texts[index].line for trials in experiment.lists.values() for _, index in trials]
    trials = experiment.heads.assign(text=lines).reset_index(drop=True)
    return trials.filter(as_names(["list", "trial", *TEXT_KEYS, *factors, "text", "question", "answer", "choices"]))
