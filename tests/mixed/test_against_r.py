"""Formulas, codings and inference against live lme4, lmerTest and emmeans."""

import numpy as np
import pandas as pd
import pytest

import psylm
from tests.mixed.designs import lme4_deviance, simulated_case

FIXED = [
    "a * b * x", "a / b", "a / x", "(a + b + x)^2", "0 + a", "a - 1 + b", "0 + a:b", "0 + x:a + b", "b:a + a + b",
    "x * a - x", "a * group", "log(z) + sqrt(z) + log(x + 5, base = 2):a", "scale(x) * b", "scale(z, scale = FALSE)",
    "poly(x, 3)", "poly(x, 2, raw = TRUE) * b", "bs(z, df = 5)", "bs(z, degree = 2, knots = c(3, 6))", "ns(z, 3)",
    "ns(z, knots = c(2, 5)) + b", "x + I(x^2) + I(-z^2/3 + 1)", "`odd name` + dotted.name", "x + offset(z/10)",
    "ifelse(b == 'yes', 0.5, -0.5) + pmin(z, 4)", "as.numeric(x > 2 & z < 5 & !a %in% c('p'))",
]  # fmt: skip
RANDOM = [
    "(1 | subject) + (1 | item)", "(1 | group/subject)", "(1 | subject) + (1 | subject:a)", "(x || subject)",
    "(1 | subject) + (0 + x | subject)", "(b + x | subject) + (1 | item)", "(0 + b | subject)",
]  # fmt: skip
FORMULAS = [f"y ~ {fixed} + (1 | subject)" for fixed in FIXED] + [f"-1000/rt ~ a + b + {part}" for part in RANDOM]
CODINGS = {
    "treatment": "contr.treatment",
    "sum": "contr.sum",
    "helmert": "contr.helmert",
    "successive": "MASS::contr.sdif",
}
# For these lmerTest tests a at b's first level, where psylm averages over b.
AT_THE_REFERENCE_LEVEL = ("y ~ a / b", "y ~ a - 1 + b")
GENERALISED = {
    "hit ~ a * b + x + (1 | subject) + (1 | item)": "binomial",
    "cbind(hits, total - hits) ~ a + b + (1 + b | subject) + (1 | item)": "binomial",
    "count ~ a + x + offset(log(z)) + (1 + x | subject) + (1 | item)": "poisson",
}
MAIN = "log(rt) ~ a * b + poly(x, 2) + (1 + b | subject) + (1 | item)"
MEANS = {
    "emmeans(main, ~ b * a)": lambda fit: fit.marginal_means(["a", "b"]),
    "emmeans(main, ~ a)": lambda fit: fit.marginal_means("a"),
    "emmeans(main, ~ x, at = list(x = c(1, 3), a = c('p', 'r')))": lambda fit: fit.marginal_means(
        "x", at={"x": [1, 3], "a": ["p", "r"]}
    ),
    "emmeans(main, ~ a, type = 'response')": lambda fit: fit.marginal_means("a", scale="response"),
}
CONTRASTS = {
    "contrast(emmeans(main, ~ a | b), 'revpairwise'), adjust = 'tukey'": {"of": "a", "by": "b", "adjust": "tukey"},
    "contrast(emmeans(main, ~ b | a), 'revpairwise'), adjust = 'holm', by = NULL": {"of": "b", "by": "a"},
    "contrast(emmeans(main, ~ a), 'consec'), adjust = 'fdr'": {"of": "a", "method": "successive", "adjust": "fdr"},
    "contrast(emmeans(main, ~ a), 'trt.vs.ctrl'), adjust = 'bonferroni'": {
        "of": "a", "method": "reference", "adjust": "bonferroni",
    },
    "contrast(emmeans(main, ~ a), list(last = c(-0.5, -0.5, 1)))": {
        "of": "a", "method": {"last": {"p": -0.5, "q": -0.5, "r": 1}},
    },
}  # fmt: skip
SETUP = f"""
library(emmeans); emm_options(lmer.df = "satterthwaite", lmerTest.limit = Inf)
report <- function(fit) list(names = I(names(fixef(fit))), coefs = unname(coef(summary(fit))),
  deviance = -2 * logLik(fit)[1], anova = if (isLMM(fit)) unname(as.matrix(anova(fit)[, 3:6])),
  predicted = predict(fit, fresh, allow.new.levels = TRUE))
main <- lmer({MAIN}, study, control = tight)
"""


@pytest.fixture(scope="module")
def data(study):
    return study.assign(**{"odd name": study.z % 2, "dotted.name": study.x * study.z})


@pytest.fixture(scope="module")
def fresh(data):
    """Rows that the fits have not seen: other values, a new subject, and only some of the levels."""
    rows = data[data.a != "q"].head(12)
    return rows.assign(x=rows.x + 0.3, z=rows.z * 1.1, subject=[0, 99] * 6)


@pytest.fixture(scope="module")
def theirs(r, data, fresh):
    control = "glmerControl('bobyqa', tolPwrss = 1e-9)"
    code = {formula: f"report(lmer({formula}, study, control = tight))" for formula in FORMULAS}
    code |= {f: f"report(glmer({f}, study, {family}, control = {control}))" for f, family in GENERALISED.items()}
    for name, coding in CODINGS.items():
        contrasts = f"list(a = {coding}(c('p', 'q', 'r')), b = {coding}(c('no', 'yes')))"
        code[name] = f"report(lmer(y ~ a * b + (1 | subject), study, control = tight, contrasts = {contrasts}))"
    code |= {call: f"as.data.frame({call})" for call in MEANS}
    code |= {call: f"as.data.frame(summary({call}))" for call in CONTRASTS}
    code["in ms"] = "as.data.frame(contrast(regrid(emmeans(main, ~ b | a)), 'revpairwise'))"
    code["joint"] = "as.data.frame(joint_tests(emmeans(lmer(y ~ a / b + (1 | subject), study), ~ a, nesting = NULL)))"
    code["ranef"] = "as.data.frame(ranef(main))"
    code["residuals"] = "residuals(main)"
    code["r2"] = "unlist(performance::r2_nakagawa(main))"
    code["compare"] = "anova(update(main, . ~ . - a:b), main)"
    code["ranef of counts"] = (
        f"as.data.frame(ranef(glmer({list(GENERALISED)[2]}, study, poisson, control = {control})))"
    )
    code["lm"] = "fit <- lm(y ~ a * x, study); list(coefs = unname(coef(summary(fit))), deviance = -2 * logLik(fit)[1])"
    code["glm"] = "fit <- glm(cbind(hits, total - hits) ~ a * x, binomial, study);" + code["lm"].partition(";")[2]
    return r({"study": data, "fresh": fresh}, code, SETUP)


@pytest.fixture(scope="module")
def main(data):
    return psylm.lmer(MAIN, data)


def assert_same_fit(fit, expected, fresh):
    coefs = np.array(expected["coefs"])
    assert list(fit.coefs.index) == [name.replace("`", "") for name in expected["names"]]
    assert fit.deviance == pytest.approx(expected["deviance"], abs=0.001)
    assert (np.abs(fit.coefs.estimate - coefs[:, 0]) / coefs[:, 1]).max() < 0.001
    np.testing.assert_allclose(fit.coefs.std_error, coefs[:, 1], rtol=0.001)
    np.testing.assert_allclose(fit.coefs.df, coefs[:, 2], rtol=0.01)
    np.testing.assert_allclose(fit.predict(fresh), expected["predicted"], atol=1e-4)


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas_mean_what_they_mean_in_r(formula, data, fresh, theirs):
    fit = psylm.lmer(formula, data)
    assert_same_fit(fit, theirs[formula], fresh)
    if not formula.startswith(AT_THE_REFERENCE_LEVEL):
        np.testing.assert_allclose(fit.anova().iloc[:, :3], np.array(theirs[formula]["anova"])[:, :3], rtol=0.01)


def test_a_nesting_factor_is_tested_on_its_marginal_means_as_in_emmeans(data, theirs):
    ours = psylm.lmer("y ~ a / b + (1 | subject)", data).anova().statistic["a"]
    assert ours == pytest.approx(theirs["joint"]["F.ratio"][0], rel=0.001)


@pytest.mark.parametrize("coding", CODINGS)
def test_named_codings_are_rs_and_leave_type_three_tests_alone(coding, data, fresh, theirs):
    fit = psylm.lmer("y ~ a * b + (1 | subject)", data, contrasts=coding)
    assert_same_fit(fit, theirs[coding], fresh)
    np.testing.assert_allclose(fit.anova().iloc[:, :4], theirs[coding]["anova"], rtol=0.01)


@pytest.mark.parametrize("formula", GENERALISED)
def test_generalised_models(formula, data, fresh, theirs):
    fit, coefs = psylm.glmer(formula, data, family=GENERALISED[formula]), np.array(theirs[formula]["coefs"])
    assert fit.deviance == pytest.approx(theirs[formula]["deviance"], abs=0.01)
    assert (np.abs(fit.coefs.estimate - coefs[:, 0]) / coefs[:, 1]).max() < 0.02
    np.testing.assert_allclose(fit.coefs.std_error, coefs[:, 1], rtol=0.02)
    np.testing.assert_allclose(fit.predict(fresh), theirs[formula]["predicted"], atol=0.005)
    assert np.isinf(fit.coefs.df).all()


def test_models_without_random_terms(data, theirs):
    fits = {"lm": psylm.lmer("y ~ a * x", data), "glm": psylm.glmer("cbind(hits, total - hits) ~ a * x", data)}
    for name, fit in fits.items():
        assert fit.deviance == pytest.approx(theirs[name]["deviance"], abs=1e-6)
        ours = fit.coefs[["estimate", "std_error", "statistic", "p_value"]]
        np.testing.assert_allclose(ours, theirs[name]["coefs"], rtol=1e-3)


def assert_same_means(ours, expected):
    np.testing.assert_allclose(
        ours.iloc[:, -5:].drop(columns="df"), expected.iloc[:, -5:].drop(columns="df"), rtol=1e-3
    )
    np.testing.assert_allclose(ours.df, expected.df, rtol=0.01)


@pytest.mark.parametrize("call", MEANS)
def test_marginal_means(call, main, theirs):
    assert_same_means(MEANS[call](main), theirs[call])


@pytest.mark.parametrize("call", CONTRASTS)
def test_contrasts(call, main, theirs):
    ours, expected = main.contrast(**CONTRASTS[call]), theirs[call]
    np.testing.assert_allclose(ours[["estimate", "std_error"]], expected[["estimate", "SE"]], rtol=1e-3)
    np.testing.assert_allclose(ours[["df", "p_adjusted"]], expected[["df", "p.value"]], rtol=0.01, atol=1e-7)


def test_simple_effects_in_ms(main, theirs):
    ours = main.contrast("b", by="a", scale="response")
    np.testing.assert_allclose(ours[["estimate", "std_error"]], theirs["in ms"][["estimate", "SE"]], rtol=1e-3)


def test_random_effects_with_their_uncertainty(main, data, theirs):
    counts = psylm.glmer(list(GENERALISED)[2], data, family="poisson")
    for fit, expected in ((main, theirs["ranef"]), (counts, theirs["ranef of counts"])):
        both = fit.random_effects().merge(expected.rename(columns={"grpvar": "group", "grp": "level"}))
        assert len(both) == len(expected)
        np.testing.assert_allclose(both[["estimate", "std_error"]], both[["condval", "condsd"]], atol=0.002 * fit.sigma)


def test_residuals_and_r_squared(main, theirs):
    np.testing.assert_allclose(main.residuals(), theirs["residuals"], atol=1e-5)
    np.testing.assert_allclose(main.r_squared()[["conditional", "marginal"]], theirs["r2"], rtol=1e-3)


def test_likelihood_ratio_test(main, data, theirs):
    ours = psylm.compare(main, psylm.lmer(MAIN.replace("a * b", "a + b"), data)).table
    expected = theirs["compare"][["npar", "AIC", "BIC", "logLik", "Chisq", "Df", "Pr(>Chisq)"]].astype(float)
    np.testing.assert_allclose(ours.drop(columns=["formula", "deviance"]), expected, atol=0.001)


@pytest.mark.parametrize(
    ("name", "formula", "factors"),
    [
        ("cake", "angle ~ recipe * temp + (1 | recipe:replicate)", ["recipe"]),
        ("cake", "angle ~ recipe * factor(temp) + (1 | recipe:replicate)", ["recipe", "temp"]),
        (
            "sap",
            "log(rt) ~ construction * grammatical + (1 + grammatical | subject) + (1 + grammatical | item)",
            ["construction", "grammatical"],
        ),
    ],
)
def test_marginal_means_on_real_data(name, formula, factors, r, data_folder):
    data = pd.read_csv(data_folder / "mixed" / f"{name}.csv.gz")
    call = (
        f"emmeans::emmeans(lmer({formula}, d), ~ {' * '.join(factors[::-1])}, lmer.df = 'satt', lmerTest.limit = Inf)"
    )
    assert_same_means(
        psylm.lmer(formula, data).marginal_means(factors), r({"d": data}, {0: f"as.data.frame({call})"})[0]
    )


def test_never_worse_than_lme4_on_hard_designs(r):
    cases = {f"d{seed}": simulated_case(seed) for seed in range(24)}
    deviances = r(
        {name: c.data for name, c in cases.items()}, {name: lme4_deviance(name, c) for name, c in cases.items()}
    )
    for name, case in cases.items():
        fit = psylm.lmer(case.formula, case.data, reml=case.reml)
        assert fit.converged and fit.deviance < deviances[name] + 0.001, name
