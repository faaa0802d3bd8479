"""The screen and the held-out density against plain algebra on the whole covariance matrix."""

import numpy as np
import pytest
from scipy import stats

import psylm
from psylm.analysis.toy import toy_corpus
from psylm.mixed.density import log_densities, log_jacobian
from psylm.mixed.screening import Screen
from psylm.parallel import seeds

FORMULAS = [
    "rt ~ surprisal + (1 | subject) + (1 | word_id) + (1 | word)",
    "rt ~ surprisal + offset(length) + (1 + surprisal | subject) + (1 + length | item)",
    "rt ~ 0 + surprisal + (1 + noise || subject)",
    "rt ~ surprisal",
]


@pytest.fixture(scope="module")
def corpus():
    data, activations = toy_corpus(texts=12, words=6, subjects=5, units=4)
    data = data.sample(frac=0.9, random_state=0)
    data["rt"] += 3 * (data.subject - 3) * data.surprisal
    return data, activations.values, activations.rows(data)


def covariance(fit):
    total = fit.sigma**2 * np.eye(fit.nobs)
    for term, matrix in zip(fit.model.random, fit.estimates.covariances, strict=True):
        total += (term.codes[:, None] == term.codes) * (term.values @ matrix @ term.values.T)
    return total


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_screen_is_generalised_least_squares(corpus, formula):
    data, values, cells = corpus
    fit = psylm.lmer(formula, data)
    tests, _ = Screen(fit.model, fit.estimates, cells).test(values)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance(fit)))
    y = whiten @ (data.rt.to_numpy() - fit.model.offset)
    for unit, column in enumerate(values.T):
        x = whiten @ np.column_stack([fit.model.fixed, column[cells]])
        slopes, squares = np.linalg.lstsq(x, y)[:2]
        error = np.sqrt(squares[0] / (len(y) - x.shape[1]) * np.linalg.inv(x.T @ x)[-1, -1])
        assert (tests["estimate"][unit], tests["std_error"][unit]) == pytest.approx((slopes[-1], error), rel=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_unit_without_effect_has_about_the_refitted_df(formula):
    data, activations = toy_corpus()
    cells, fit = activations.rows(data), psylm.lmer(formula, data)
    screen, values = Screen(fit.model, fit.estimates, cells), activations.values[:, :1].astype(float)
    values -= screen.scores[:, None] * (screen.scores @ values) / (screen.scores @ screen.scores)
    exact = psylm.lmer(f"{formula} + unit", data.assign(unit=values[cells, 0])).coefs.loc["unit"]
    assert screen.test(values)[0]["df"][0] == pytest.approx(exact.df, rel=0.02)


def test_flipped_scores_have_the_variance_of_the_model():
    variances = []
    for seed in range(8):
        data, activations = toy_corpus(effect=0, units=20, seed=seed)
        fit = psylm.lmer("rt ~ length + surprisal + (1 | subject) + (1 | word_id) + (1 | word)", data)
        screen = Screen(fit.model, fit.estimates, activations.rows(data))
        by_type = activations.values[activations.words.word.factorize()[0]]
        null = np.array(list(screen.null_scores(data["item"].to_numpy() - 1, seeds(seed, 100))))
        variances.append([(null @ screen.test(values)[1]).var() for values in (activations.values, by_type)])
    np.testing.assert_allclose(np.mean(variances, axis=0), 1, atol=0.1)


def test_the_absorbed_share_is_the_leverage_of_the_effects_that_cross_blocks(corpus, monkeypatch):
    data, _, cells = corpus
    monkeypatch.setattr("psylm.mixed.screening.PROBES", 2000)
    fit = psylm.lmer("rt ~ surprisal + (1 | word_id)", data)
    x, weighted = fit.model.fixed, np.linalg.solve(covariance(fit), fit.model.fixed)
    hat = x @ np.linalg.solve(x.T @ weighted, weighted.T)
    share = Screen(fit.model, fit.estimates, cells).absorbed_share(data["item"].to_numpy() - 1, 0)
    assert share == pytest.approx(hat[cells[:, None] == cells].sum() / len(data), rel=0.1)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_density_of_new_blocks_is_multivariate_normal(corpus, formula):
    data = corpus[0]
    train, test = data[data["item"] <= 9], data[data["item"] > 9]
    fit, blocks = psylm.lmer(formula, train, reml=False), test["item"].to_numpy() - 10
    expected = fit.sigma**2 * np.eye(len(test))
    for term, matrix in zip(fit.model.random, fit.estimates.covariances, strict=True):
        groups, z = test[term.group].to_numpy(), test.assign(**{"(Intercept)": 1})[term.names].to_numpy(float)
        expected += (groups[:, None] == groups) * ~np.isin(groups, train[term.group]) * (z @ matrix @ z.T)
    residuals = (test.rt - fit.predict(test)).to_numpy()
    plain = [stats.multivariate_normal(cov=expected[np.ix_(b, b)]).logpdf(residuals[b]) for b in blocks == np.c_[:3]]
    np.testing.assert_allclose(log_densities(fit.model, fit.estimates, test, blocks), plain, rtol=1e-9)


@pytest.mark.parametrize(
    ("response", "slope"),
    [
        ("rt", lambda rt: 1 + 0 * rt),
        ("log(rt)", lambda rt: 1 / rt),
        ("I(-1000 / rt)", lambda rt: 1000 / rt**2),
        ("scale(rt)", lambda rt: 0 * rt + 1 / rt.std()),
        ("I(rt - noise)", None),
    ],
)
def test_the_jacobian_is_the_slope_of_the_transformation(corpus, response, slope):
    model = psylm.lmer(f"{response} ~ length", corpus[0]).model
    if slope:
        np.testing.assert_allclose(log_jacobian(model, model.family.values), np.log(slope(corpus[0].rt)), atol=1e-6)
    else:
        assert log_jacobian(model, model.family.values) is None
