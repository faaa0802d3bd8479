import subprocess

import numpy as np
import pandas as pd
import pytest

import psylm
from psylm.stimuli.exporters.folder import write_folder
from psylm.study.rscript import r_files

NASTY = ['"); quit(status = 3) #', "a\nquit(status = 4)", "=1+1 & 50% \\ é`"]


@pytest.fixture(scope="module")
def fits():
    random = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(20 * 18), 18)
    level = (subject + item) % 3
    x = random.normal(size=len(item))
    by_subject = random.normal(size=(20, 3)) * 0.4
    linear = by_subject[subject, 0] + by_subject[subject, 1] * x + random.normal(size=18)[item] * 0.5 + level * 0.3
    data = pd.DataFrame(
        {
            "subject": [["T", "007", "7"][s] if s < 3 else f"s{s}" for s in subject],
            "item": [f'ítem "{i}"' for i in item],
            "a": np.array(NASTY)[level],
            "if": x,
            "x y": random.normal(size=len(x)),
            "x_y": np.where(item == 3, np.nan, random.normal(size=len(x))),
            "copy": 2 * x,
            "rt": np.exp(6 + linear / 4 + random.normal(size=len(x)) / 5),
            "right": random.binomial(5, 1 / (1 + np.exp(-linear))),
            "time": random.uniform(1, 2, len(x)),
        }
    )
    return {
        "names": psylm.lmer("log(rt) ~ a + `if` + `x y` + x_y + copy + (1 + `if` | subject) + (1 | item)", data),
        "simplified": psylm.lmer(
            "-1000/rt ~ a * scale(`if`) + (1 + a | subject) + (1 | item)",
            data,
            contrasts="helmert",
            simplify=("correlations", "slopes"),
            reml=False,
        ),
        "binomial": psylm.glmer("cbind(right, 5 - right) ~ 0 + a + (1 | subject)", data),
        "poisson": psylm.glmer("right ~ `if` + offset(log(time)) + (1 | item)", data, family="poisson"),
        "plain": psylm.lmer("rt ~ poly(`if`, 2)", data),
    }


def refit_in_r(r, folder):
    """Each model's table of coefficients and its rows, as the script in a folder leaves them."""
    setup = f'home <- setwd("{folder.as_posix()}"); source("refit.R"); setwd(home)'
    code = "lapply(fits, function(fit) list(coefs = coef(summary(fit)), nobs = nobs(fit)))"
    return r({}, {"fits": code}, setup)["fits"]


def assert_same(fit, found):
    coefs, theirs = fit.coefs, np.array(found["coefs"])
    assert found["nobs"] == fit.nobs
    assert np.abs((theirs[:, 0] - coefs.estimate) / coefs.std_error).max() < 1e-3
    assert theirs[:, 1] == pytest.approx(coefs.std_error, rel=1e-3)
    assert theirs[:, -1] == pytest.approx(coefs.p_value, abs=1e-3)
    if theirs.shape[1] == 5:
        assert theirs[:, 2] == pytest.approx(coefs.df, rel=1e-2)


def test_r_gives_the_same_numbers_whatever_the_names_and_the_model(fits, r, tmp_path):
    assert fits["simplified"].trail and fits["names"].nobs < 360 and "copy" not in fits["names"].coefs.index
    write_folder(tmp_path, r_files(fits, []), runner="test")
    found = refit_in_r(r, tmp_path)
    for name, fit in fits.items():
        assert_same(fit, found[name])


@pytest.mark.usefixtures("r")
def test_the_script_runs_from_any_folder(fits, tmp_path):
    write_folder(tmp_path / "a b", r_files({"plain": fits["plain"]}, []), runner="test")
    done = subprocess.run(["Rscript", "a b/refit.R"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and f"{fits['plain'].coefs.estimate.iloc[0]:.1f}"[:-1] in done.stdout


def test_users_text_stands_only_in_comments(fits):
    lines = r_files(fits, [])["refit.R"].splitlines()
    assert any("quit(status = 3)" in line for line in lines)
    assert not [line for line in lines if not line.startswith("#") and ("quit(" in line or not line.isascii())]
