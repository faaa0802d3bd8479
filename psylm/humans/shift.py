"""Whether reading times belong to the words that they stand beside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from psylm.humans.responses import group_means, numbers
from psylm.tables.words import first_rows, group_codes, require_columns, text_keys

LAGS = (-1, 0, 1)
FEWEST_WORDS = 100
STRONG = 5.0  # |t| of the neighbour's effect
ABSENT = 0.2  # the word's own effect, as a share of the neighbour's


@dataclass(frozen=True)
class Shift:
    """The result of `check_shift`.

    Attributes:
        words: -1 if each time seems to stand one word too early, 1 if one word too late, and 0 if there is no
            sign of either, or too little text to tell.
        slopes: `estimate`, `std_error` and `statistic` (t) for the predictor of the next word (lag -1), the word
            itself (0) and the previous word (1), in log units of the response. Empty if there was too little text.
        predictor: The predictor's name.
    """

    words: int
    slopes: pd.DataFrame
    predictor: str

    def __str__(self) -> str:
        if self.slopes.empty:
            return f"Too little text to check for shifted times: that needs {FEWEST_WORDS} words between two others."
        following, own, previous = self.slopes["statistic"]
        evidence = (
            f"The effect of {self.predictor} has t = {own:.1f} for the word itself, "
            f"{following:.1f} for the next word and {previous:.1f} for the previous one."
        )
        if not self.words:
            return f"No sign of shifted times. {evidence}"
        causes = {-1: "early, as when the first word's time is lost", 1: "late, as when a blank screen counts as a word"}
        return f"The times look shifted: each seems to stand one word too {causes[self.words]}. {evidence}"


def check_shift(data: pd.DataFrame, predictor: str | None = None, *, response: str = "rt") -> Shift:
    """Look for reading times that are shifted by one word against the text.

    Long words take longer to read. Each word's mean log time is regressed on the length of the next word, its own
    and that of the previous one, with an intercept for each condition and position. The times count as shifted if
    a neighbour has a strong effect (t > 5) and the word itself has less than a fifth of that, by a margin of one
    standard error. Spillover can mimic a late shift, above all for surprisal, so treat a finding as a reason to
    look at the raw data. A table of means for each word works as well as one of trials.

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
        >>> check_shift(data).words, check_shift(data.assign(rt=data.rt.shift(1))).words
        (0, 1)
    """
    require_columns(data, ["position", response, predictor or "word"], "check_shift")
    times = numbers(data, response, "check_shift")
    times = np.log(np.where(times > 0, times, np.nan))
    if "subject" in data and len(data):
        subjects = group_codes(data, ["subject"])
        times -= group_means(times, subjects)[subjects]
    values = numbers(data, predictor, "check_shift") if predictor else data["word"].astype("str").str.len().to_numpy(float)
    # Texts without an item cannot be pooled over subjects, so each of their trials stands alone.
    table = data[[*text_keys(data), "position"]].assign(position=numbers(data, "position", "check_shift"))
    if "trial" in data:
        unnamed = data["item"].isna() if "item" in data else True
        table["alone"] = np.where(unnamed, group_codes(data, [key for key in ("subject", "trial") if key in data]), -1)
    places = group_codes(table, list(table))
    words = table.iloc[first_rows(places)].assign(time=group_means(times, places), value=group_means(values, places))
    slopes = _slopes(words, [name for name in table if name != "position"])
    return Shift(_verdict(slopes), slopes, predictor or "word length")


def _slopes(words: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Least squares on one row per word, so that the readers of one word do not count as independent."""
    position = words["position"].to_numpy()
    places = pd.Index(group_codes(words, keys) * (np.nanmax(position, initial=0) + 3) + position)
    values = np.append(words["value"], np.nan)
    table = np.column_stack([*(values[places.get_indexer(places - lag)] for lag in LAGS), words["time"]])
    usable = np.isfinite(table).all(axis=1)
    design = [key for key in ("experiment", "condition") if key in keys]
    cells = group_codes(words[usable].assign(position=np.minimum(position[usable], 30)), [*design, "position"])
    freedom = usable.sum() - len(np.unique(cells)) - len(LAGS)
    columns = ["estimate", "std_error", "statistic"]
    if freedom < FEWEST_WORDS:
        return pd.DataFrame(columns=columns)
    table = np.column_stack([column - group_means(column, cells)[cells] for column in table[usable].T])
    predictors, times = table[:, :-1], table[:, -1]
    inverse = np.linalg.pinv(predictors.T @ predictors)
    estimates = inverse @ predictors.T @ times
    errors = np.sqrt(np.diag(inverse) * np.sum((times - predictors @ estimates) ** 2) / freedom)
    statistics = estimates / np.maximum(errors, 1e-12)
    return pd.DataFrame(np.column_stack([estimates, errors, statistics]), pd.Index(LAGS, name="lag"), columns)


def _verdict(slopes: pd.DataFrame) -> int:
    if slopes.empty:
        return 0
    lag = int(slopes["statistic"].drop(0).idxmax())
    own, neighbour = slopes.loc[0], slopes.loc[lag]
    absent = own["estimate"] + own["std_error"] < ABSENT * neighbour["estimate"]
    return lag if neighbour["statistic"] > STRONG and absent else 0
