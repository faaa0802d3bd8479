"""The second engine, against real R."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import psylm


@pytest.fixture(scope="module")
def pymer4(r):
    if not importlib.util.find_spec("pymer4"):
        pytest.skip('needs pymer4: pip install ".[r]"')


def test_linear_models_agree_and_every_method_works(pymer4, study):
    data = study.rename(columns={"x": 'x"); stop("'})
    formula = 'log(rt) ~ a * b + `x"); stop("` + (1 + b || subject) + (1 | item)'
    ours, theirs = (psylm.lmer(formula, data, engine=engine) for engine in ("psylm", "pymer4"))
    assert "fit by REML in lme4" in str(theirs)
    assert theirs.deviance == pytest.approx(ours.deviance, abs=0.001)
    for table in (
        lambda fit: fit.coefs.drop(columns="p_value"),
        lambda fit: fit.anova().iloc[:, :3],
        lambda fit: fit.random.variance,
        lambda fit: fit.marginal_means("a").iloc[:, 1:],
        lambda fit: fit.predict(),
    ):
        np.testing.assert_allclose(table(theirs), table(ours), rtol=0.01)


def test_generalised_and_singular_models(pymer4, study):
    formula = "cbind(hits, total - hits) ~ a + (1 + b | subject)"
    ours, theirs = (psylm.glmer(formula, study, engine=engine) for engine in ("psylm", "pymer4"))
    np.testing.assert_allclose(
        theirs.coefs[["estimate", "std_error"]], ours.coefs[["estimate", "std_error"]], rtol=0.02
    )
    np.testing.assert_allclose(theirs.random.variance, ours.random.variance, atol=0.005)
    flat = study.assign(y=study.y - study.groupby("item").y.transform("mean"))
    singular = psylm.lmer("y ~ (1 | item)", flat, reml=False, engine="pymer4")
    assert (singular.singular, singular.converged, singular.reml) == (True, True, False)


def test_without_r_the_error_gives_the_install_line(study, tmp_path):
    study.to_csv(tmp_path / "study.csv", index=False)
    command = [sys.executable, "-m", "psylm", "fit", "y ~ (1 | item)", tmp_path / "study.csv", "--engine", "pymer4"]
    environment = os.environ | {"PATH": str(tmp_path), "R_HOME": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "conda install -c conda-forge r-lme4" in done.stderr
    assert "Traceback" not in done.stderr
