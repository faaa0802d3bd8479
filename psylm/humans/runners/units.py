"""Finding the unit of the reading times, which some runners leave to chance."""

import numpy as np
import pandas as pd

from psylm.errors import listing
from psylm.humans.runners.log import Findings, Log, refuse

MILLISECONDS = {"ms": 1.0, "s": 1000.0, "us": 0.001}
NAMES = {"ms": "ms", "s": "seconds", "us": "microseconds"}
# Where the median time of a word or a region lies. The gaps could be logarithms, or whole sentences and pages.
RANGES = {"s": (0.0, 2.2), "ms": (20.0, 20_000.0), "us": (40_000.0, 2e7)}
ENOUGH = 10  # times, for a subject's median to decide apart from the file's


def in_milliseconds(words: pd.DataFrame, log: Log, unit: str | None, findings: Findings) -> pd.DataFrame:
    """The words with every time in ms."""
    units = np.full(len(words), list(MILLISECONDS).index(unit or log.units[0]))
    if unit is None and len(log.units) > 1:
        units = _find_units(words, log, findings)
    if not units.any():
        return words
    factors = np.array(list(MILLISECONDS.values()))[units]
    times = [name for name in words if name == "rt" or name.startswith("question_rt")]
    return words.assign(**{name: (words[name] * factors).round(6) for name in times})


def _classify(medians: np.ndarray, candidates: tuple[str, ...]) -> np.ndarray:
    """Each median's unit, as a place in `MILLISECONDS`, or -1 where it is in doubt."""
    result = np.where(np.isnan(medians), list(MILLISECONDS).index(candidates[0]), -1)
    for unit in candidates:
        low, high = RANGES[unit]
        if unit == "ms" and "s" not in candidates:
            low = 0
        elif unit == "s" == candidates[0]:
            high = RANGES["ms"][0]
        elif unit == "us" and "s" not in candidates:
            low = RANGES["ms"][1]
        result[(medians >= low) & (medians < high)] = list(MILLISECONDS).index(unit)
    return result


def _find_units(words: pd.DataFrame, log: Log, findings: Findings) -> np.ndarray:
    owner = words["_submission"].to_numpy()
    files = pd.factorize(log.submissions["file"])[0][owner]
    times = words["rt"].where(words["rt"] > 0)
    own, shared = times.groupby(owner), times.groupby(files).transform("median").to_numpy()
    units = np.where(own.transform("count") >= ENOUGH, _classify(own.transform("median").to_numpy(), log.units), -1)
    units = np.where(units < 0, _classify(shared, log.units), units)
    advice = 'Pass unit="ms", "s" or "us".'
    median = shared[np.argmax(units < 0)]
    problem = f"the median time is {median:g}, which is no usual reading time in ms, seconds or microseconds."
    refuse(units < 0, words, log.submissions, f"{problem} {advice} If the times are logarithms, read the raw ones.")
    negative = (words["rt"] < 0).groupby(files).transform("mean").to_numpy() > 0.1
    problem = "many times are negative, as residuals are. Read the raw times, naming them with columns=."
    refuse(negative, words, log.submissions, problem)

    trials = times.groupby(words["_trial"].to_numpy())
    by_trial = _classify(trials.transform("median").to_numpy(), log.units)
    odd = (by_trial >= 0) & (by_trial != units) & (trials.transform("count").to_numpy() >= 3)
    odd &= words["_trial"].where(odd).groupby(owner).transform("nunique").to_numpy() >= 3
    advice = f"Convert those rows, or read them apart. If all have one unit, say which. {advice}"
    refuse(odd, words, log.submissions, f"from here, this subject's times seem to have another unit. {advice}")

    for code, unit in enumerate(MILLISECONDS):
        if (chosen := units == code).any() and unit == log.units[0] != "ms":
            findings.notes.append(f"Times were converted from {NAMES[unit]}, {log.format}'s unit, to ms.")
        elif chosen.any() and unit != log.units[0]:
            names = log.submissions["file"].iloc[np.unique(owner[chosen])].unique()
            if (units[np.isin(files, files[chosen])] != code).any():
                names = [f"subject {subject}" for subject in words.loc[chosen, "subject"].unique()]
            findings.warnings.append(
                f"Times in {listing(names, most=4)} are in {NAMES[unit]} (median {times[chosen].median():g}) and "
                f'were read as such. The result is in ms. To confirm or overrule this, pass unit="{unit}" or another.'
            )
    return units
