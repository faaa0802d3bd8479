import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import psylm
from benchmarks import calibration_units as calibration
from psylm.analysis.gains import summarise_gains
from psylm.analysis.splits import Split
from psylm.analysis.toy import toy_corpus

BASELINE = "rt ~ length + (1 | subject) + (1 | word_id) + (1 | word)"
DATA = toy_corpus()[0]
MEANS = DATA[DATA.subject == 1].drop(columns="subject")


def power(formula=BASELINE, data=DATA, predictors="surprisal", **options):
    return psylm.predictive_power(formula, data, predictors, **{"folds": 3, "resamples": 999, **options})


def test_models_are_compared_on_identical_rows():
    data = DATA.assign(noise=DATA.noise.where(DATA.position > 1))
    result = power(data=data, predictors={"both": ["surprisal", "noise"], "s": "surprisal", "n": "noise"})
    fits = [psylm.lmer(BASELINE + terms, data.dropna(), reml=False) for terms in ("", " + surprisal")]
    assert result.gains.in_sample[1] == pytest.approx((fits[0].deviance - fits[1].deviance) / 2 / fits[0].nobs)
    assert (result.gains.p_adjusted < 0.05).tolist() == [True, True, False]
    assert result.comparisons[["model", "other", "nested"]].to_numpy().tolist() == [
        ["both", "s", True],
        ["both", "n", True],
        ["n", "s", False],
    ]
    assert (result.comparisons.p_value < 0.05).tolist() == [False, True, True]
    assert json.loads(json.dumps(result.method))["nobs"] == 1680
    assert "Dropped 240 of 1,920 rows" in str(result)
    assert "simulated" in str(result)


@pytest.mark.parametrize("response", ["log(rt)", "scale(log(rt))"])
def test_the_held_out_density_is_lognormal_with_all_learnt_from_the_other_texts(response):
    result = power(f"{response} ~ length", MEANS, intercepts=[])
    folds, densities = Split.of(MEANS, np.ones(len(MEANS), bool)).folds(3, 0), np.empty((2, len(MEANS)))
    assert MEANS.groupby(folds)["item"].nunique().sum() == 40
    for fold, width in itertools.product(range(3), (2, 3)):
        held, x = folds == fold, MEANS.assign(one=1)[["one", "length", "surprisal"][:width]].to_numpy(float)
        slopes, squares = np.linalg.lstsq(x[~held], np.log(MEANS.rt[~held]))[:2]
        sigma = np.sqrt(squares[0] / ((~held).sum() - width))
        densities[width - 2, held] = stats.lognorm(sigma, scale=np.exp(x[held] @ slopes)).logpdf(MEANS.rt[held])
    assert result.gains.log_likelihood[0] == pytest.approx(densities[1].mean())
    assert result.gains.gain[0] == pytest.approx(np.diff(densities.mean(axis=1))[0])
    assert result.by_block.gain.sum() / len(MEANS) == pytest.approx(result.gains.gain[0])
    assert "does not generalise over readers" in " ".join(result.notes)


@pytest.mark.parametrize(("shape", "link"), [("log", np.log1p), ("spline", lambda x: np.sin(x / 3))])
def test_the_shape_of_the_link_is_recovered(shape, link):
    data = MEANS.assign(rt=MEANS.rt - 5 * MEANS.surprisal + 300 * link(MEANS.surprisal))
    result = power("rt ~ length", data, shapes=["linear", "log", "spline"])
    assert result.comparisons.set_index("shape").p_adjusted[shape] < 0.05
    assert result.comparisons.set_index("shape").gain[shape] > 0


def test_the_usual_baseline_has_spillover():
    data = DATA.rename(columns={"noise": "log_freq", "surprisal": "gpt-2"})
    lagged = data.groupby(["subject", "item"])[["length", "log_freq", "gpt-2"]].shift().add_suffix("_lag1")
    result = power("log(rt)", data.join(lagged), "gpt-2", spillover=1)
    assert result.method["formula"] == (
        "log(rt) ~ length + length_lag1 + log_freq + log_freq_lag1 + position"
        " + (1 | subject) + (1 | word_id) + (1 | word)"
    )
    assert "Added (1 | word_id) and (1 | word)" in " ".join(result.notes)
    assert result.coefs.term.tolist() == ["gpt-2", "gpt-2_lag1"]


def test_row_order_changes_nothing():
    pd.testing.assert_frame_equal(power(data=DATA.sample(frac=1, random_state=0)).gains, power().gains, rtol=1e-4)


@pytest.mark.parametrize(
    ("texts", "sentences", "expected"),
    [
        (20, "column", (20, "texts", "texts")),
        (10, "column", (20, "sentences", "texts")),
        (10, "punctuation", (20, "sentences", "texts")),
        (10, "none", (20, "sentences", "texts")),
        (1, "column", (20, "sentences", "sentences")),
    ],
)
def test_few_texts_are_cut_into_contiguous_blocks(texts, sentences, expected):
    data = toy_corpus(texts=texts, words=160, subjects=1)[0]
    if sentences != "column":
        ends = np.where((data.position % 8 == 0) & (sentences == "punctuation"), ".", "")
        data = data.drop(columns="sentence").assign(word=data.word.str.upper() + ends)
    result, split = power("rt ~ length", data), Split.of(data, np.ones(len(data), bool))
    assert tuple(result.method[key] for key in ("n_blocks", "blocks", "held_out")) == expected
    assert ("contiguous blocks of sentences" in " ".join(result.notes)) == (texts < 20)
    assert (data.position.groupby(split.blocks).diff().dropna() == 1).all()
    if sentences != "none":
        assert (data.position.groupby(split.blocks).min() % 8 == 1).all()


def test_the_conditions_of_an_item_are_held_out_together():
    data = pd.concat([MEANS.assign(condition=name) for name in "ab"])
    folds = Split.of(data, np.ones(len(data), bool)).folds(5, 0)
    assert (folds[: len(MEANS)] == folds[len(MEANS) :]).all()


@pytest.mark.parametrize("two_sided", [False, True])
def test_intervals_and_flips_match_the_exact_ones(two_sided):
    gains = np.random.default_rng(0).normal(0.5, 1, (10, 1))
    row = summarise_gains(gains, np.ones(10), two_sided=two_sided, resamples=20_000, seed=0, n_jobs=None).iloc[0]
    side = "two-sided" if two_sided else "greater"
    exact = stats.permutation_test([gains[:, 0]], np.mean, permutation_type="samples", alternative=side).pvalue
    assert row.p_value == pytest.approx(exact, abs=4 * np.sqrt(exact / 20_000))
    assert (row.conf_low, row.conf_high) == pytest.approx(stats.ttest_1samp(gains[:, 0], 0).confidence_interval())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictors": "suprisal"}, "Did you mean 'surprisal'"),
        ({"predictors": []}, "one or more names"),
        ({"predictors": "length"}, "length adds nothing"),
        ({"predictors": "surprisal:length", "shapes": "log"}, "Write its terms out"),
        ({"spillover": 1}, "Pass lags=1"),
        ({"formula": "rt"}, "add_lexical"),
        ({"formula": "rt ~ factor(item)"}, "With fold 1 held out"),
        ({"intercepts": "lemma"}, "needs a column 'lemma'"),
        ({"folds": 1}, "folds must be"),
        ({"shapes": "cubic"}, "shapes must be"),
        ({"data": "data.csv"}, "needs a table"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(psylm.PsylmError, match=message):
        power(**options)


def test_null_predictors_are_rarely_significant():
    assert (calibration.rates(calibration.CASES["predictive_power, 40 sentences, autocorrelated"], 6).low < 0.05).all()
