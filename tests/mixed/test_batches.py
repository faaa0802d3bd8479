import numpy as np
import pandas as pd
import pytest

import psylm
from psylm.mixed.batches import fit_batch, on_rows
from psylm.mixed.engine import Engine


def sample(count=12):
    """An unbalanced crossed design, and responses whose variances run from none to overwhelming."""
    random = np.random.default_rng(0)
    data = pd.MultiIndex.from_product([range(9), range(14)], names=["subject", "item"]).to_frame(index=False)
    data = data.assign(x=random.normal(size=14)[data["item"]], z=random.normal(size=len(data)), text=data["item"] // 2)
    data = data.sample(100, random_state=0).reset_index(drop=True)
    responses = 50 + random.normal(size=(len(data), count))
    for name in ("subject", "item", "text"):
        responses += (random.normal(size=(14, count)) * random.choice([0, 0.3, 1, 4], count))[data[name]]
    return data.assign(y=responses[:, 0]), responses


@pytest.mark.parametrize(
    "terms",
    [
        "z",
        "z + (1 | subject)",
        "z + offset(2 * x) + (1 | subject) + (1 | item)",
        "x * z + (1 | subject) + (1 | item) + (1 | text)",
        "z + (0 + z | subject) + (1 | item)",
        "x + (1 + z | subject) + (1 | item)",
    ],
)
def test_each_response_gets_the_fit_of_lmer(terms):
    data, responses = sample()
    responses[:, 1] += 1e4 * np.sin(data["subject"]) * ("(1 | subject)" in terms)
    batch = fit_batch(psylm.lmer(f"y ~ {terms}", data).model, responses)
    for number, values in enumerate(responses.T):
        fit = psylm.lmer(f"y ~ {terms}", data.assign(y=values))
        coefs = fit.coefs
        assert (np.abs(batch.estimate[number] - coefs.estimate) < 0.001 * coefs.std_error).all()
        np.testing.assert_allclose(batch.std_error[number], coefs.std_error, rtol=0.001)
        np.testing.assert_allclose(batch.df[number], coefs.df, rtol=0.01)
        assert batch.status[number] == ("singular" if fit.singular else "ok")
        for stack, covariance in zip(batch.covariances, fit.estimates.relative_covariances, strict=True):
            np.testing.assert_allclose(stack[number], covariance, rtol=0.01, atol=0.002)


def test_crossed_intercepts_need_no_single_fits(monkeypatch):
    data, responses = sample(200)
    model = psylm.lmer("y ~ x + (1 | subject) + (1 | item)", data).model
    monkeypatch.delattr(Engine, "estimate")
    assert fit_batch(model, responses).fitted.all()


@pytest.mark.parametrize("terms", ["z", "z + (1 | subject)", "z + (1 + z | subject)"])
def test_a_failure_stays_in_its_own_cell(terms):
    data, responses = sample(3)
    responses[:, 0], responses[:, 1] = 7, 2 * data["z"]
    batch = fit_batch(psylm.lmer(f"y ~ {terms}", data).model, responses)
    assert [status[:4] for status in batch.status[:2]] == ["flat", "fail"]
    assert np.isnan(batch.p_value).all(axis=1).tolist() == [True, True, False]


def test_a_model_on_some_rows_is_the_model_of_those_rows():
    data, _ = sample()
    formula, keep = "y ~ x + z + (1 + z | subject) + (1 | item)", ((data["subject"] != 3) & (data["z"] < 1)).to_numpy()
    model = psylm.lmer(formula, data).model
    batch = fit_batch(on_rows(model, keep), data[["y"]].to_numpy()[keep])
    np.testing.assert_allclose(batch.p_value[0], psylm.lmer(formula, data[keep]).coefs.p_value, rtol=1e-3)
    with pytest.raises(psylm.PsylmError, match="Too few rows"):
        on_rows(model, (data["item"] == 2).to_numpy())
