import numpy as np
import pandas as pd
import pytest

from psylm import PsylmWarning, check_shift, join
from tests.humans.runners.samples import read


def readers(seed, own=0.03, spillover=0.015):
    """Eight readers of 60 sentences, with effects of length, position and the word itself."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 11, (60, 10))
    means = 5.8 + own * lengths + spillover * np.roll(lengths, 1, axis=1) + random.normal(0, 0.05, lengths.shape)
    means += random.normal(0, 0.1, 10)
    index = pd.MultiIndex.from_product([range(1, 9), range(1, 61), range(1, 11)], names=["subject", "item", "position"])
    times = np.exp(means + random.normal(0, 0.2, (8, 1, 1)) + random.normal(0, 0.2, (8, 60, 10)))
    words = ["o" * length for length in lengths.ravel()] * 8
    return pd.DataFrame({"word": words, "rt": times.ravel()}, index).reset_index()


def shifted(data, words):
    return data.assign(rt=data.groupby([key for key in ("subject", "trial", "item") if key in data]).rt.shift(words))


@pytest.mark.parametrize("words", [-1, 0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_shift_is_found_in_any_row_order(seed, words):
    assert check_shift(shifted(readers(seed), words).sample(frac=1, random_state=seed)).words == words


@pytest.mark.parametrize(("own", "spillover"), [(0, 0), (0.02, 0.04)], ids=["no effect", "strong spillover"])
def test_no_false_alarms(own, spillover):
    assert [check_shift(readers(seed, own, spillover)).words for seed in range(10)] == [0] * 10


def test_another_predictor_and_too_little_text():
    data = shifted(readers(0), -1)
    assert check_shift(data.assign(surprisal=data.word.str.len()).drop(columns="word"), "surprisal").words == -1
    assert "Too little text" in str(check_shift(data[data["item"] < 4]))


def test_reading_reports_a_shift():
    assert "one word too late" in read(shifted(readers(0), 1))[1]


@pytest.mark.parametrize("folder", ["husain2014", "runners/linger_german"])
def test_real_readers(data_folder, folder):
    data, _ = read(data_folder / folder)
    assert [check_shift(shifted(data, words)).words for words in (-1, 0, 1)] == [-1, 0, 1]


def test_join_looks_where_reading_could_not_for_lack_of_words():
    data = shifted(readers(0), 1)
    times, _ = read(data.drop(columns="word").dropna())
    with pytest.warns(PsylmWarning, match="one word too late"):
        join(times, data[data.subject == 1][["item", "position", "word"]])


def test_join_raises_no_false_alarm_for_chinese(data_folder, recwarn):
    data, _ = read(data_folder / "runners/linger_chinese")
    data.attrs = {}
    join(data, data[["experiment", "item", "condition", "position", "word"]].drop_duplicates())
    assert not [warning for warning in recwarn if "shifted" in str(warning.message)]
