import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import psylm
from psylm import PsylmError, PsylmWarning
from psylm.analysis.samples import analysed_rows, lists_for
from psylm.mixed.formula import parse_formula

FORMULA = "rt ~ extraction + (1 | subject) + (1 | item)"
SMALL = {"subjects": 12, "simulations": 50}


@pytest.fixture(scope="module")
def words():
    return psylm.build("relative_clauses", items=8)


@pytest.fixture(scope="module")
def readers(words):
    return psylm.simulate(psylm.make_lists(words), subjects=12, effects={"rc_verb[object]": 40})


def test_power_from_a_pilot_is_that_of_the_t_test(words, readers):
    """With a row for each trial and no random terms, the answer is a noncentral t."""
    pilot = psylm.lmer("log(rt) ~ extraction", psylm.by_region(readers, regions=["rc_verb"]))
    effect = {"extractionobject": pilot.sigma / 2}
    curve = psylm.power(pilot, words, effects=effect, subjects=[16, 6], items=[4, 12], simulations=500)
    assert curve[["subjects", "items"]].to_numpy().tolist() == [[6, 4], [16, 4], [6, 12], [16, 12]]
    rows = curve["subjects"] * curve["items"]
    exact = stats.nct.sf(stats.t.isf(0.025, rows - 2), rows - 2, np.sqrt(rows) / 4)
    assert (np.abs(curve["power"] - exact) < 3 * np.sqrt(exact * (1 - exact) / 500)).all()
    interval = stats.binomtest(round(curve["power"][0] * 500), 500).proportion_ci()
    assert curve.loc[0, ["conf_low", "conf_high"]].tolist() == pytest.approx(list(interval))
    assert json.dumps(curve.attrs)


@pytest.mark.parametrize(("region", "size"), [(None, 50), ("rc_verb+1", 20), ("*", 77.5), ("head", 0)])
def test_a_stated_effect_is_recovered_in_its_region(words, region, size):
    options = {"effects": {"rc_verb[object]": 50}, "subjects": 24, "simulations": 200, "word_sd": 0, "loss": 0.1}
    row = psylm.power(FORMULA, words, region=region, **options).iloc[0]
    assert abs(row.estimate - size) < 4 * row.std_error / np.sqrt(200)
    assert size or row.conf_low < 0.05


@pytest.mark.parametrize("region", ["head", "rc_verb+2", "*", "words"])
def test_the_sums_are_those_of_the_analysed_table(readers, region):
    table, numbers, rows = analysed_rows(readers, region, parse_formula(FORMULA))
    np.testing.assert_allclose(np.bincount(rows, readers["rt"].to_numpy()[numbers]), table["rt"])


@pytest.mark.parametrize("items", [None, 4, 20])
def test_the_latin_square_is_made_anew_without_fillers(words, items):
    given = psylm.make_lists(words, fillers=psylm.build("fillers", items=10).assign(experiment="other"))
    trials = lists_for(given, items, 0)[0].query("position == 1")
    assert pd.crosstab(trials["item"], trials["condition"]).to_numpy().tolist() == [[1, 1]] * (items or 8)
    assert (pd.crosstab(trials["list"], trials["condition"]) == (items or 8) / 2).all(axis=None)


def test_between_item_sets_keep_their_proportions():
    words = pd.DataFrame({"item": range(12), "condition": ["a"] * 6 + ["b"] * 6, "position": 1, "word": "Go!"})
    assert lists_for(words, 6, 0)[0]["condition"].value_counts().tolist() == [3, 3]


def test_failed_fits_are_counted_apart(words):
    with pytest.warns(PsylmWarning, match="could not be fitted"):
        curve = psylm.power("correct ~ extraction", words, accuracy={"subject": 0.98, "object": 0.4}, **SMALL)
    row = curve.iloc[0]
    assert (row.n_fitted + row.n_failed, row.n_failed > 5, row.power) == (50, True, 1)


def test_a_word_level_effect_and_the_seed():
    options = {"formula": "rt ~ length + (1 | word_id)", "design": "relative_clauses", "items": 4, **SMALL}
    one, same, other = (psylm.power(**options, effects={"length": 8}, spillover=[], seed=seed) for seed in (1, 1, 2))
    assert one.estimate[0] == same.estimate[0] != other.estimate[0]
    assert one.estimate[0] == pytest.approx(8, abs=1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "n400 ~ extraction"}, "pilot fit"),
        ({"formula": "rt ~ extration"}, "Did you mean 'extraction'"),
        ({"formula": "correct ~ extraction", "effects": {"*[object]": 5}}, "state accuracy"),
        ({"formula": "log(rt - 1e5) ~ extraction"}, "undefined"),
        ({"effects": {"rc_verb[object]": 5, "head[object]": 5}}, "Say which"),
        ({"region": "rc_verbs"}, "Did you mean 'rc_verb'"),
        ({"subjects": [10, 2.5]}, "whole number"),
        ({"subject": 10}, "Did you mean 'subjects'"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"items": 10**8}, "limit"),
    ],
)
def test_bad_input_is_named(words, options, message):
    with pytest.raises(PsylmError, match=message):
        psylm.power(**{"formula": FORMULA, "design": words} | SMALL | options)


def test_a_pilot_with_a_row_for_each_word_must_say_what_a_row_is(words, readers):
    for formula in "rt ~ position", "rt ~ extraction + (1 | subject) + (1 | item)":
        with pytest.raises(PsylmError, match="which rows"):
            psylm.power(psylm.lmer(formula, readers), words)


def test_a_pilots_coefficients_keep_their_names_and_signs(words, readers):
    alphabetical = psylm.by_region(readers, regions=["rc_verb"]).astype({"extraction": "str"})
    pilot = psylm.lmer("log(rt) ~ extraction", alphabetical)
    [row] = psylm.power(pilot, words, effects={"extractionsubject": -0.5}, simulations=10).itertuples()
    assert (row.term, row.estimate) == ("extractionsubject", pytest.approx(-0.5, abs=0.05))
