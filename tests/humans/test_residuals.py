import numpy as np
import pytest

import psylm
from psylm.humans.residuals import add_residuals
from tests.humans.designs import latin_square


@pytest.fixture(scope="module")
def data():
    data = psylm.simulate(latin_square(), subjects=4).sample(frac=1, random_state=0)
    experiment = np.select([data["item"] < 3, data["item"] < 14], ["practice", "filler"], "rc")
    return psylm.exclude(data.assign(length=data["word"].str.len(), experiment=experiment), above=600)


@pytest.mark.parametrize(
    ("options", "column", "basis"),
    [
        ({}, "rt_residual", ["filler", "rc"]),
        ({"predictors": []}, "rt_residual", ["filler", "rc"]),
        ({"predictors": ["length", "trial"], "scale": "log", "experiments": "filler"}, "log_rt_residual", ["filler"]),
    ],
)
def test_against_a_regression_for_each_subject(data, options, column, basis):
    for _, rows in add_residuals(data, **options).groupby("subject"):
        design = np.c_[np.ones(len(rows)), rows[options.get("predictors", ["length"])]].astype(float)
        times = np.log(rows["rt"]) if "log" in column else rows["rt"]
        used = times.notna() & rows["experiment"].isin(basis)
        expected = times - design @ np.linalg.lstsq(design[used], times[used])[0]
        np.testing.assert_allclose(rows[column], expected, atol=1e-9)


def test_a_subject_without_a_regression_is_named(data):
    with pytest.warns(psylm.PsylmWarning, match="subject 2 are missing"):
        result = add_residuals(data.assign(length=data["length"].where(data["subject"] != 2, 4.1)))
    assert (result["rt_residual"].isna() == (data["rt"].isna() | (data["subject"] == 2))).all()


def test_an_excluded_subject_needs_no_warning(data):
    assert add_residuals(psylm.exclude(data, where={"subject": 2})).query("subject == 2")["rt_residual"].isna().all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.drop(columns="length"), {}, "add_lexical"),
        (lambda d: d, {"experiments": "fillers"}, "Did you mean 'filler'"),
        (lambda d: d.assign(rt=0), {"scale": "log"}, "logarithm of rt = 0"),
    ],
)
def test_mistakes(data, change, options, message):
    with pytest.raises(psylm.PsylmError, match=message):
        add_residuals(change(data), **options)
