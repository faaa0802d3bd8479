"""Signs that reading times are not what they claim to be."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing
from psylm.tables.columns import group_means, numbers
from psylm.tables.texts import positions
from psylm.tables.words import (
    first_rows,
    group_codes,
    key_text,
    locate,
    require_columns,
    text_keys,
    trial_keys,
)

LAGS = {-1: "next word", 0: "same word", 1: "previous word", 2: "two words back"}
FEWEST_WORDS = 100
STRONG = 6.0  # t; the errors treat words as independent, so the usual 2 would raise false alarms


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


@dataclass(frozen=True)
class Shift:
    """The result of `check_shift`.

    Attributes:
        words: -1 if each time seems to stand one word too early, 1 if one word too late, and 0 if there is no
            sign of either, or too little text to tell.
        slopes: The `lag_profile` on which that rests, in log units of the response. Lag -1 is the next word.
            Empty if there was too little text.
        predictor: The predictor's name.
    """

    words: int
    slopes: pd.DataFrame
    predictor: str

    def __str__(self) -> str:
        if self.slopes.empty:
            return "Too little text to check for shifted times."
        following, own, previous = self.slopes["statistic"].loc[[-1, 0, 1]]
        evidence = (
            f"The effect of {self.predictor} has t = {own:.1f} for the word itself, "
            f"{following:.1f} for the next word and {previous:.1f} for the previous one."
        )
        if not self.words and following > max(STRONG, own / 2):
            return f"No clear shift, but the times also follow a word that was not yet shown. {evidence}"
        if not self.words:
            return f"No sign of shifted times. {evidence}"
        causes = {
            -1: "early, as when the first word's time is lost",
            1: "late, as when a blank screen counts as a word",
        }
        return f"The times look shifted: each seems to stand one word too {causes[self.words]}. {evidence}"


def check_shift(data: pd.DataFrame, predictor: str | None = None, *, response: str = "rt") -> Shift:
    """Look for reading times that are shifted by one word against the text.

    Long words take longer to read. Each word's mean log time is regressed on its own length and its neighbours',
    after the means of each subject, and of each condition at each position, are taken out. Times are too early if
    the next word has a strong effect (t > 6) that exceeds the word's own. They are too late if the previous word has
    one and the word's own is under a fifth of it. Spillover can mimic that, above all for surprisal, so treat a
    finding as a reason to look at the raw data. A table of means for each word works as well as one of trials.

    Args:
        data: A word table with `position`, the response and `word` or the predictor.
        predictor: A column to use in place of length, whose larger values slow reading, such as "surprisal".
        response: The column of reading times.

    Examples:
        >>> import numpy as np
        >>> from psylm.tables.words import as_words
        >>> random = np.random.default_rng(1)
        >>> data = as_words(" ".join("o" * n for n in random.integers(1, 9, 10)) for _ in range(40))
        >>> data["rt"] = 300 + 15 * data.word.str.len() + random.normal(0, 20, len(data))
        >>> psylm.check_shift(data).words, psylm.check_shift(data.assign(rt=data.rt.shift(1))).words
        (0, 1)
    """
    require_columns(data, ["position", response, predictor or "word"], "check_shift")
    times = numbers(data, response, "check_shift")
    undecided = Shift(0, pd.DataFrame(), predictor or "word length")
    if len(data) < FEWEST_WORDS:
        return undecided
    times = np.log(np.where(times > 0, times, np.nan))
    if "subject" in data:
        times = _centred(times, group_codes(data, ["subject"]))
    values = numbers(data, predictor, "check_shift") if predictor else data["word"].astype("str").str.len()
    texts = group_codes(data, text_keys(data))
    unnamed = data["item"].isna().to_numpy() if "item" in data else np.ones(len(data), dtype=bool)
    if "trial" in data and unnamed.any():  # texts without an item cannot be pooled over subjects
        texts = np.where(unnamed, len(data) + group_codes(data, trial_keys(data)), texts)

    # One row per word, so that the readers of one word do not count as independent.
    rows = pd.DataFrame({"item": texts, "position": positions(data)})
    places = group_codes(rows, list(rows))
    words, design = rows.iloc[first_rows(places)], data[text_keys(data)].iloc[first_rows(places)]
    design = design.drop(columns="item", errors="ignore").assign(position=np.minimum(words["position"].array, 30))
    cells = group_codes(design, list(design))
    means = {"time": group_means(times, places), "value": group_means(np.asarray(values, dtype=float), places)}
    words = words.assign(**{name: _centred(mean, cells) for name, mean in means.items()})
    try:
        slopes = lag_profile(words[np.bincount(cells)[cells] >= 5], "time", "value")
    except PsylmError:
        return undecided
    return Shift(_verdict(slopes), slopes, undecided.predictor)


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_means(values, groups)[groups]


def _verdict(slopes: pd.DataFrame) -> int:
    following, own, previous = (slopes.loc[lag] for lag in (-1, 0, 1))
    if following["statistic"] > STRONG and following["estimate"] > own["estimate"]:
        return -1
    return int(previous["statistic"] > STRONG and own["estimate"] + own["std_error"] < previous["estimate"] / 5)


def doubts(data: pd.DataFrame, words: pd.DataFrame | None, rows: np.ndarray, *, shift_checked: bool) -> Iterator[str]:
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
    if not shift_checked and "word" in data and "rt" in data and pd.api.types.is_numeric_dtype(data["rt"]):
        shift = check_shift(data.assign(rt=data["rt"].replace([np.inf, -np.inf], np.nan)))
        if shift.words:
            yield str(shift)
