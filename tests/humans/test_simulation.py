import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import psylm
from psylm.humans.simulation import Simulator
from tests.humans.designs import latin_square

QUIET = {"subject_sd": 0, "item_sd": 0, "word_sd": 0, "residual_sd": 0}


def fixed(size, **more):
    return {"size": size, "subject_sd": 0, "item_sd": 0, **more}


@pytest.fixture(scope="module")
def lists():
    return latin_square()


def test_each_subject_reads_one_whole_list(lists):
    before = lists.copy()
    data = psylm.simulate(lists, subjects=6, seed=3)
    assert data.groupby("subject")["list"].unique().map(list).tolist() == [[1], [2], [3], [4], [1], [2]]
    fifth = data[data["subject"] == 5].reset_index(drop=True)
    pd.testing.assert_frame_equal(fifth[lists.columns], lists[lists["list"] == 1])
    assert data["simulated"].all()
    assert json.loads(json.dumps(data.attrs["psylm"]))["simulation"]["seed"] == 3
    pd.testing.assert_frame_equal(lists, before)
    pd.testing.assert_frame_equal(data, psylm.simulate(lists, subjects=6, seed=3))
    assert not data["rt"].equals(psylm.simulate(lists, subjects=6, seed=4)["rt"])


@pytest.mark.parametrize(
    ("name", "condition", "added"),
    [
        ("verb[object]", "object_animate", [0, 0, 0, 0, 100, 40, 15, 0]),
        ("verb[object]", "subject_animate", [0] * 8),
        ("verb[*]", "subject_animate", [0, 0, 100, 40, 15, 0, 0, 0]),
        ("noun[clause=object]", "object_inanimate", [0, 0, 50, 50, 40, 15, 0, 0]),
        ("main[object, inanimate]", "object_inanimate", [0, 0, 0, 0, 0, 100, 40, 15]),
        ("main[object, inanimate]", "object_animate", [0] * 8),
        ("end[object_animate]", "object_animate", [0, 0, 0, 0, 0, 0, 50, 50]),
        ("end[*]", "subject_animate", [0, 0, 0, 0, 0, 0, 50, 50]),  # nothing spills into the next trial
    ],
)
def test_where_an_effect_lands(lists, name, condition, added):
    data = psylm.simulate(lists.sample(frac=1, random_state=0), subjects=4, effects={name: fixed(100)}, **QUIET)
    times = data[data["condition"] == condition].groupby("position")["rt"].agg(["min", "max"]) - 380
    assert times["min"].tolist() == times["max"].tolist() == added


def test_planted_effects_are_recovered_at_their_size():
    lists = latin_square(200)
    lists["surprisal"] = np.random.default_rng(0).gamma(3, 3, len(lists))
    effects = {"verb[object]": 60, "surprisal": {"size": 4, "spillover": [0.5]}}
    data = psylm.add_lags(psylm.simulate(lists, subjects=400, effects=effects, word_sd=0), "surprisal")
    data = data.dropna(subset="surprisal_lag1")
    at = {region: (data["region"] == region) & (data["clause"] == "object") for region in ("verb", "main")}
    later = (data["position"] == 7) & (data["clause"] == "object")
    design = np.c_[np.ones(len(data)), *at.values(), later, data[["surprisal", "surprisal_lag1"]]]
    estimates = np.linalg.lstsq(design, data["rt"])[0][1:]
    # Three standard errors, which come mostly from sampling 400 subjects' and 200 items' slopes.
    assert (np.abs(estimates - [60, 24, 9, 4, 2]) < [6, 3, 2.2, 0.37, 0.2]).all()


@pytest.mark.parametrize(
    ("source", "unit"), [("subject_sd", ["subject"]), ("item_sd", ["item"]), ("word_sd", ["item", "region"])]
)
def test_each_source_of_variation_has_its_stated_sd(source, unit):
    subjects, items = (1500, 4) if source == "subject_sd" else (4, 1500)
    data = psylm.simulate(latin_square(items), subjects=subjects, **QUIET | {source: 50})
    times = data[data["region"].isin(["head", "verb"])].groupby(unit)["rt"]
    assert (times.nunique() == 1).all()
    assert times.first().std() == pytest.approx(50, rel=0.07)
    assert times.first().mean() == pytest.approx(380, abs=4)


def test_slopes_have_their_stated_sds():
    effect = {"size": 0, "subject_sd": 30, "item_sd": 20}
    data = psylm.simulate(latin_square(400), subjects=400, effects={"verb[*]": effect}, **QUIET)
    verbs = data[data["region"] == "verb"]
    assert verbs.groupby("subject")["rt"].mean().std() == pytest.approx(30, rel=0.11)
    assert verbs.groupby("item")["rt"].mean().std() == pytest.approx(20, rel=0.11)


def test_times_are_skewed(lists):
    times = psylm.simulate(lists, subjects=200, **QUIET | {"mean": 300, "residual_sd": 100})["rt"]
    assert (times.mean(), times.std()) == pytest.approx((300, 100), abs=2)
    assert stats.skew(times) > 0.8
    assert abs(stats.skew(np.log(times))) < 0.05


def test_answers():
    data = psylm.simulate(latin_square(240), subjects=400, accuracy={"object": 0.7})
    assert (data.groupby(["subject", "trial"])[["response", "correct", "question_rt"]].nunique() <= 1).all(axis=None)
    trials = data[data["position"] == 1]
    asked = trials["answer"].notna()
    assert trials.loc[~asked, ["response", "correct", "question_rt"]].isna().all(axis=None)
    assert set(trials["response"][asked]) == {"yes", "no"}
    assert (trials["correct"] == (trials["response"] == trials["answer"]))[asked].all()
    assert trials.groupby("clause")["correct"].mean().tolist() == pytest.approx([0.9, 0.7], abs=0.025)
    assert trials["question_rt"].mean() == pytest.approx(1800, rel=0.04)


@pytest.mark.parametrize(
    ("answers", "wrong"), [(["Y", "Y"], ["N", "N"]), (["ja", "nein"], ["nein", "ja"]), (["Yes", "cat"], ["No", "Yes"])]
)
def test_a_wrong_answer_is_one_that_could_be_given(answers, wrong):
    words = pd.DataFrame({"item": [1, 2], "position": 1, "word": "Go.", "question": "?", "answer": answers})
    assert psylm.simulate(words, subjects=1, accuracy=0)["response"].tolist() == wrong


def test_a_simulator_draws_fresh_samples_of_one_design(lists):
    simulator, rng = Simulator(lists, 8, {"verb[object]": 50}), np.random.default_rng(0)
    difference = []
    verb, objects = simulator.table["region"] == "verb", simulator.table["clause"] == "object"
    for _ in range(400):
        times = simulator.times(rng)
        difference.append(times[verb & objects].mean() - times[verb & ~objects].mean())
    assert stats.ttest_1samp(difference, 50).pvalue > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": {"verbs[object]": 1}}, "Did you mean 'verb'"),
        ({"effects": {"verb[objects]": 1}}, "Did you mean 'object'"),
        ({"effects": {"verb[object, subject]": 1}}, "No row"),
        ({"effects": {"surprisal": 1}}, "neither a column"),
        ({"effects": {"clause": 1}}, r"\*\[clause=subject\]"),
        ({"effects": {"position": {"sd": 1, "size": 2}}}, "'sd' is wrong"),
        ({"effects": {"position": "big"}}, "'size' is wrong"),
        ({"effects": {"verb[object]": -400}}, "leave -20 ms for experiment rc, item 2"),
        ({"effects": [60]}, "maps names"),
        ({"subject": 3}, "Did you mean 'subjects'"),
        ({"subjects": 0}, "how many readers"),
        ({"subjects": 10**9}, "limit"),
        ({"accuracy": 90}, "accuracy=90"),
        ({"mean": 0.4}, "mean=0.4"),
        ({"seed": None}, "seed"),
    ],
)
def test_mistakes(lists, options, message):
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.simulate(lists, **options)


def test_a_level_of_two_factors_must_be_named(lists):
    with pytest.raises(psylm.PsylmError, match="level of head, other"):
        psylm.simulate(lists.assign(other=lists["head"].shift(8)), effects={"verb[animate]": 5})


def test_conditions_need_lists(lists):
    with pytest.raises(psylm.PsylmError, match="make_lists"):
        psylm.simulate(lists.drop(columns=["list", "trial"]))


@pytest.fixture(scope="module")
def pilot(lists):
    return psylm.simulate(lists, subjects=24, effects={"*[object]": 400}, accuracy={"object": 0.6}, seed=5)


def test_readers_from_a_fit_give_that_fit_back(pilot):
    formula = "log(rt) ~ clause + (1 | subject) + (1 | item)"
    fit = psylm.lmer(formula, pilot)
    data = psylm.simulate(latin_square(40), subjects=200, fit=fit, seed=1)
    again = psylm.lmer(formula, data)
    assert (np.abs(again.coefs["estimate"] - fit.coefs["estimate"]) < 3 * again.coefs["std_error"]).all()
    assert again.sigma == pytest.approx(fit.sigma, rel=0.02)
    spreads = [np.log(table["rt"]).groupby(table["subject"]).mean().std() for table in (data, pilot)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.15)
    with pytest.raises(psylm.PsylmError, match="effects= would do nothing"):
        psylm.simulate(latin_square(4), fit=fit, effects={"verb[object]": 5})


def test_answers_from_a_fit(pilot):
    trials = psylm.by_trial(pilot).dropna(subset="correct")
    fit = psylm.glmer("correct ~ clause + (1 | subject)", trials, family="binomial")
    lists = latin_square(40)
    lists.loc[lists["item"] == 1, "clause"] = None
    with pytest.warns(psylm.PsylmWarning, match="correct is missing in 1,600 rows"):
        data = psylm.simulate(lists, subjects=200, fit=fit)
    assert data.loc[data["item"] == 1, ["correct", "response"]].isna().all(axis=None)
    assert (data["correct"] == (data["response"] == data["answer"])).all()
    observed, simulated = (table.groupby("clause")["correct"].mean().tolist() for table in (trials, data))
    assert simulated == pytest.approx(observed, abs=0.04)


def test_amplitudes_from_a_fit(pilot, lists):
    fit = psylm.lmer("n400 ~ clause + (1 | subject)", pilot.assign(n400=(380 - pilot["rt"]) / 50))
    data = psylm.simulate(lists, subjects=8, fit=fit)
    assert "rt" not in data
    assert data["n400"].min() < 0 < data["n400"].max()
