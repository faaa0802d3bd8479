"""Stored results of lme4 and lmerTest."""

import json

import numpy as np
import pandas as pd
import pytest

import psylm

CASES = """sleepstudy sleepstudy_ml sleepstudy_diagonal dyestuff2_zero_variance pastes_nested penicillin cake grodner
kb07_intercepts kb07_2x2 kb07_maximal bs10_maximal cbpp verbagg lakretz frank_n400 sap insteval poems_intercepts
poems_slopes"""


@pytest.fixture(scope="module")
def cases(reference_folder):
    return json.loads((reference_folder / "lme4.json").read_text())


def test_every_stored_case_is_listed(cases):
    assert sorted(cases) == sorted(CASES.split())


@pytest.mark.parametrize("name", CASES.split())
def test_agrees_with_lme4(name, cases, data_folder):
    case = cases[name]
    data = pd.read_csv(data_folder / "mixed" / case["data"], keep_default_na=False, na_values=[""])
    if "family" in case:
        fit, (deviance, estimate, error) = psylm.glmer(case["formula"], data, family=case["family"]), (0.01, 0.02, 0.02)
    else:
        fit, (deviance, estimate, error) = psylm.lmer(case["formula"], data, reml=case.get("reml", True)), [0.001] * 3
    ours, theirs = fit.coefs, pd.DataFrame(case["coefs"]).set_index("term")
    assert (fit.nobs, fit.singular, fit.converged) == (case["nobs"], case["singular"], True)
    assert fit.deviance == pytest.approx(case["deviance"], abs=deviance)
    assert list(ours.index) == list(theirs.index)
    assert ((ours.estimate - theirs.estimate).abs() / theirs.std_error).max() < estimate
    np.testing.assert_allclose(ours.std_error, theirs.std_error, rtol=error)
    if "family" not in case:
        np.testing.assert_allclose(ours.df, theirs.df, rtol=0.01)
        assert fit.sigma == pytest.approx(case["sigma"], rel=0.001)
    if "anova" in case:
        ours, theirs = fit.anova(), pd.DataFrame(case["anova"]).set_index("term")
        assert ours.num_df.to_dict() == theirs.num_df.to_dict()
        np.testing.assert_allclose(ours[["den_df", "statistic"]], theirs[["den_df", "statistic"]], rtol=0.01)
    spreads = sorted(row["sdcor"] for row in case["random"] if not row.get("var2"))
    ours = sorted(fit.random.query("term2 == ''").sd_or_correlation)
    np.testing.assert_allclose(ours, spreads, rtol=0.01, atol=0.001 * max(spreads))


def test_sleepstudy_gives_the_published_numbers(sleep):
    """Bates et al. (2015), section 5.2. This one needs no data folder."""
    fit = psylm.lmer("Reaction ~ Days + (Days | Subject)", sleep)
    assert fit.deviance == pytest.approx(1743.6, abs=0.05)
    np.testing.assert_allclose(fit.coefs[["estimate", "std_error"]], [[251.405, 6.825], [10.467, 1.546]], atol=0.001)
    np.testing.assert_allclose(fit.random.sd_or_correlation, [24.74, 5.92, 0.07, 25.59], atol=0.005)
    assert fit.coefs.df["Days"] == pytest.approx(17, abs=0.001)
