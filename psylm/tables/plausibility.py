"""Signs that reading times are not what they claim to be."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing
from psylm.tables.texts import positions
from psylm.tables.words import (
    first_rows,
    group_codes,
    key_text,
    locate,
    provenance,
    require_columns,
    text_keys,
    trial_keys,
)

LAGS = {-1: "next word", 0: "same word", 1: "previous word", 2: "two words back"}
FEWEST_WORDS = 100


def lag_profile(data: pd.DataFrame, response: str = "rt", predictor: str | None = None) -> pd.DataFrame:
    """Which word's properties a response follows: a check for times that are shifted by one word.

    Each word's mean response is regressed on a predictor at the next word, the same word and the two before it.
    Reading times follow the same word and, through spillover, the previous one. Times that were stored one word
    early follow the next word, which a self-paced reader has not yet seen. Times that were stored one word late
    follow the earlier words and not their own, which strong spillover can also produce.

    Args:
        data: A word table with at least 100 distinct words that have these neighbours.
        response: The column to explain.
        predictor: A word property such as "surprisal". By default, the word's length in characters.

    Returns:
        A row per `lag`, from -1 to 2, with `estimate` (units of the response per unit of the predictor),
        `std_error` and `statistic`. The errors treat words as independent: this is a diagnostic, not a test.
    """
    require_columns(data, ["position", response, predictor or "word"], "lag_profile")
    for name in filter(None, (response, predictor)):
        if not pd.api.types.is_numeric_dtype(data[name]):
            raise PsylmError(f"lag_profile needs numbers in {name!r}.")
    values = data[predictor] if predictor else key_text(data["word"]).str.len().replace(0, np.nan)
    columns = {"y": data[response].to_numpy(float, na_value=np.nan), "x": values.to_numpy(float, na_value=np.nan)}
    means = pd.DataFrame(columns).groupby(group_codes(data, text_keys(data)) * 2**32 + positions(data)).mean()
    table = np.column_stack([means.y, np.ones(len(means)), *(means.x.reindex(means.index - lag) for lag in LAGS)])
    table = table[np.isfinite(table).all(axis=1)]
    y, x = table[:, 0], table[:, 1:]
    if len(y) < FEWEST_WORDS or np.linalg.matrix_rank(x) < x.shape[1] or not np.ptp(y):
        raise PsylmError(f"lag_profile needs {FEWEST_WORDS} distinct words with neighbours and varying values.")
    inverse = np.linalg.inv(x.T @ x)
    estimates = inverse @ (x.T @ y)
    errors = np.sqrt(np.diag(inverse) * np.sum((y - x @ estimates) ** 2) / (len(y) - x.shape[1]))
    profile = pd.DataFrame({"follows": LAGS.values(), "estimate": estimates[1:], "std_error": errors[1:]})
    return profile.assign(statistic=profile.estimate / profile.std_error).set_axis(pd.Index(LAGS, name="lag"))


def doubts(data: pd.DataFrame, words: pd.DataFrame | None, rows: np.ndarray) -> Iterator[str]:
    """What looks wrong in joined data, whose rows matched `rows` of the word table `words`."""
    if "subject" not in data or data.empty:
        return
    if "rt" in data and pd.api.types.is_numeric_dtype(data["rt"]):
        medians = data.loc[data["rt"] > 0, ["subject", "rt"]].groupby("subject").rt.median()
        longest = np.inf if words is None else 60_000  # a whole text may take minutes
        for odd, unit in ((medians < 20, "seconds"), (medians > longest, "microseconds")):
            if odd.any():
                yield (
                    f"`rt` must be in ms, but looks like {unit} for subject {listing(medians.index[odd])} "
                    f"(median {medians[odd].median():,.3g}). Convert it."
                )
    if words is None:
        return
    trials = group_codes(data, trial_keys(data))
    repeated = pd.Series(trials * len(words) + rows).duplicated().to_numpy()
    if repeated.any():
        yield (
            f"{repeated.sum():,} rows repeat an earlier one's subject, trial and word, first "
            f"{locate(data, int(repeated.argmax()))}. Remove duplicate submissions, or number them in `trial`."
        )
    texts, firsts = group_codes(words, [*trial_keys(words), *{"list"} & set(words)]), first_rows(trials)
    short = np.bincount(trials) < np.bincount(texts)[texts[rows[firsts]]]
    if 0 < short.mean() < 0.5:  # where most are short, the table is an excerpt
        first = locate(data.drop(columns="position"), firsts[short.argmax()])
        yield f"{short.sum():,} of {len(short):,} trials lack some of their words, first {first}."
    if "rt" in data and "word" in data and "reading" not in provenance(data):  # read_spr has looked already
        yield from _shift(data)


def _shift(data: pd.DataFrame) -> Iterator[str]:
    if not pd.api.types.is_numeric_dtype(data["rt"]):
        return
    values = pd.DataFrame({"rt": data["rt"].array, "length": key_text(data["word"]).str.len().array})
    if "condition" in data:  # an effect of the design, at a place where words are short or long, is no shift
        cells = group_codes(data, [key for key in (*text_keys(data), "position") if key != "item"])
        values -= values.groupby(cells).transform("mean")
    try:
        t = lag_profile(data.assign(rt=values.rt.array, length=values.length.array), "rt", "length").statistic
    except PsylmError:  # too few words to tell
        return
    early, late = t[-1] > 5 and t[-1] > 2 * max(t[0], t[1]), min(t[1], t[2]) > 5 and t[0] < 2
    if early or late:
        yield (
            f"The reading times look shifted by one word: they follow the length of the {LAGS[-1 if early else 1]} "
            f"(t = {t[-1 if early else 1]:.1f}) rather than their own (t = {t[0]:.1f}). See psylm.lag_profile."
        )
