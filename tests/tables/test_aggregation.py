import numpy as np
import pandas as pd
import pytest

from psylm import PsylmError, by_region, by_trial, join
from psylm.tables.aggregation import by_sentence
from tests.tables.studies import items, readers


@pytest.fixture
def data():
    return join(readers(6), items())


def plain_sums(data, spillover):
    """Each trial's regions, word by word."""
    sums = {}
    for (subject, item, condition), trial in data.groupby(["subject", "item", "condition"]):
        times = dict(zip(trial.position, trial.rt, strict=True))
        text = items().groupby(["item", "condition"]).get_group((item, condition))
        for region, words in text.groupby("region"):
            sums[subject, item, region] = sum(times.get(position, np.nan) for position in words.position)
            for after in range(1, spillover + 1):
                if words.position.max() + after <= len(text):
                    sums[subject, item, f"{region}+{after}"] = times.get(words.position.max() + after, np.nan)
    return sums


@pytest.mark.parametrize("seed", range(5))
def test_regions_equal_plain_sums_with_missing_rows_and_values_in_any_order(data, seed):
    random = np.random.default_rng(seed)
    data = data.assign(rt=data.rt.mask(random.random(len(data)) < 0.1))
    data = data[data.subject.isin(["s1", "s2"]) | (random.random(len(data)) < 0.8)].sample(frac=1, random_state=seed)
    regions = by_region(data, spillover=seed % 3)
    sums = regions.set_index(["subject", "item", "region"]).rt
    assert sums.index.is_unique
    assert sums.to_dict() == pytest.approx(plain_sums(data, seed % 3), nan_ok=True)
    assert (regions.extraction.astype("str") == regions.condition).all()


def test_what_a_region_keeps(data):
    data = data.assign(rank=data.position * 2, probability=0.1 * data.position, rt_lag1=data.rt, age=30, length=4)
    data["excluded"] = pd.Categorical(np.where(data.word == "nurse", "slow", None))
    regions = by_region(data, spillover=1, regions=["head", "verb"])
    first = regions.head(4)
    assert first.region.tolist() == ["head", "head+1", "verb", "verb+1"]
    assert first.word.tolist() == ["The nurse", "who", "called", "left."]
    assert first.position.tolist() == [1, 3, 6, 7]
    assert first.length.tolist() == [8, 4, 4, 4]
    assert first.age.tolist() == [30] * 4
    assert first.excluded.isna().tolist() == [False, True, True, True]
    assert not {"rank", "probability", "rt_lag1", "word_id"} & set(regions)
    assert regions.extraction.cat.categories.tolist() == ["subject", "object"]
    assert regions.attrs["psylm"] == data.attrs["psylm"]
    chosen = by_region(data, sums=["rank"])
    assert "rt" not in chosen
    assert chosen["rank"][0] == 6


def test_regions_keep_the_order_of_their_levels(data):
    levels = ["who", "head", "verb", "noun", "end"]
    assert list(by_region(data.astype({"region": pd.CategoricalDtype(levels)})).region.cat.categories) == levels
    assert list(by_region(data, regions=["end", "head"]).region.cat.categories) == ["head", "end"]


def test_words_outside_regions_are_only_spillover(data):
    regions = by_region(data.assign(region=data.region.where(data.region == "verb")), spillover=2)
    assert regions.word.head(5).tolist() == ["called", "left.", "met", "Ann", "came"]


def test_a_word_that_no_trial_has():
    words = pd.DataFrame({"position": [1, 3, 4], "word": list("acd"), "region": list("xxy"), "rt": 1.0})
    assert by_region(words).rt.fillna(-1).tolist() == [-1, 1]
    assert by_trial(words).rt.isna().all()
    assert by_trial(words.head(1).assign(text="a b")).rt.isna().all()
    assert by_trial(words.head(1).assign(text="a")).rt.tolist() == [1]


def test_trials(data):
    data = data.assign(question_rt=900.0, response=data.word.where(data.position == 1))
    trials = by_trial(data.drop(index=3))
    expected = data.groupby(["subject", "trial"]).agg({"rt": "sum", "correct": "first", "word": " ".join})
    assert trials.rt[1:].tolist() == pytest.approx(expected.rt.tolist()[1:])
    assert np.isnan(trials.rt[0])
    assert trials.correct.tolist() == expected.correct.tolist()
    assert trials.text.tolist() == expected.word.tolist()
    assert trials.response.tolist() == ["The", "None"] * 6
    assert set(trials.question_rt) == {900}
    assert not {"position", "word", "region"} & set(trials)


def test_a_repeated_presentation_is_another_trial_and_missing_is_never_wrong(data):
    again = data.assign(trial=data.trial + 2, correct=None)
    trials = by_trial(pd.concat([data, again]).astype({"correct": "boolean"}))
    assert (len(trials), trials.correct.isna().sum(), trials.correct.sum()) == (24, 12, 11)


def test_sentences():
    words = pd.DataFrame({"position": range(1, 6), "sentence": [1, 1, 2, 2, 3], "word": list("abcde")})
    words["surprisal"] = [1.0, 2.0, 4.0, 8.0, 16.0]
    sentences = by_sentence(words.iloc[::-1])
    assert sentences[["sentence", "word", "surprisal"]].to_numpy().tolist() == [
        [1, "a b", 3],
        [2, "c d", 12],
        [3, "e", 16],
    ]
    assert by_sentence(words.drop(index=1)).surprisal.fillna(-1).tolist() == [-1, -1, 16]
    assert by_sentence(words.query("sentence > 1")).surprisal.tolist() == [12, 16]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: by_region(pd.concat([data, data.tail(1)])), "subject s6.* counted twice"),
        (lambda data: by_region(data.drop(columns="region")), "needs a column 'region'"),
        (lambda data: by_region(data, regions=["verbs"]), "Did you mean 'verb'"),
        (lambda data: by_region(data, spillover=-1), "spillover must be"),
        (lambda data: by_region(data.replace({"region": {"noun": "verb+1"}}), spillover=1), "names such as"),
        (lambda data: by_region(data.assign(region=data.region.mask(data.subject == "s3", "all"))), "another trial"),
        (lambda data: by_trial(data.assign(correct=data.position > 1)), "'correct' changes within the trial"),
        (lambda data: by_trial(data, sums=["region"]), "does not hold numbers"),
    ],
)
def test_refusals(data, call, message):
    with pytest.raises(PsylmError, match=message):
        call(data)


def test_no_rows(data):
    assert by_region(data.head(0), spillover=1).empty
    assert by_trial(data.head(0)).empty
