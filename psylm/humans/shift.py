"""Whether reading times belong to the words that they stand beside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from psylm.errors import PsylmError
from psylm.humans.responses import group_means, numbers
from psylm.tables.plausibility import lag_profile
from psylm.tables.texts import positions
from psylm.tables.words import first_rows, group_codes, require_columns, text_keys, trial_keys

STRONG = 6.0  # t; the errors treat words as independent, so the usual 2 would raise false alarms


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
        >>> check_shift(data).words, check_shift(data.assign(rt=data.rt.shift(1))).words
        (0, 1)
    """
    require_columns(data, ["position", response, predictor or "word"], "check_shift")
    times = numbers(data, response, "check_shift")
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
        return Shift(0, pd.DataFrame(), predictor or "word length")
    return Shift(_verdict(slopes), slopes, predictor or "word length")


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_means(values, groups)[groups]


def _verdict(slopes: pd.DataFrame) -> int:
    following, own, previous = (slopes.loc[lag] for lag in (-1, 0, 1))
    if following["statistic"] > STRONG and following["estimate"] > own["estimate"]:
        return -1
    return int(previous["statistic"] > STRONG and own["estimate"] + own["std_error"] < previous["estimate"] / 5)
