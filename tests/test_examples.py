import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_n400_example_reproduces_lme4(reference_folder):
    expected = json.loads((reference_folder / "lme4.json").read_text())["frank_n400"]
    fit = runpy.run_path(EXAMPLES / "n400_surprisal.py")["fit"]
    theirs = pd.DataFrame(expected["coefs"]).set_index("term").loc[fit.coefs.index]
    assert (fit.nobs, fit.deviance) == (expected["nobs"], pytest.approx(expected["deviance"], abs=0.001))
    assert ((fit.coefs.estimate - theirs.estimate).abs() / theirs.std_error).max() < 0.001
    np.testing.assert_allclose(fit.coefs.std_error, theirs.std_error, rtol=0.001)
    np.testing.assert_allclose(fit.coefs.df, theirs.df, rtol=0.01)
