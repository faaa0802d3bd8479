import pandas as pd
import pytest

import psylm

FORMULA = "log(rt) ~ extraction + (1 | subject)"
SMALL = ["--items", 4, "--simulations", 30]


def test_the_command_gives_the_functions_curve(cli, tmp_path):
    options = ["--effect", "rc_verb[extraction=object]=60", "--subjects", "8,16", "--population", "residual_sd=80"]
    result = cli("power", FORMULA, "relative_clauses", *options, *SMALL, "-o", tmp_path / "power.csv")
    assert (result.code, "simulated" in result.out) == (0, True)
    stated = {"effects": {"rc_verb[object]": 60}, "subjects": [8, 16], "residual_sd": 80}
    expected = psylm.power(FORMULA, "relative_clauses", items=4, simulations=30, **stated)
    assert pd.read_csv(tmp_path / "power.csv")["estimate"].tolist() == pytest.approx(expected["estimate"].tolist())


def test_a_pilot_is_fitted_in_the_named_region(cli, tmp_path):
    lists = psylm.make_lists(psylm.build("relative_clauses", items=8))
    pilot = psylm.simulate(lists, subjects=8, effects={"rc_verb[object]": 200})
    psylm.write_table(lists, tmp_path / "lists.csv")
    psylm.write_table(pilot, tmp_path / "pilot.parquet")
    arguments = ["power", FORMULA, tmp_path / "lists.csv", "--pilot", tmp_path / "pilot.parquet", *SMALL]
    assert "Name the region" in cli(*arguments).err
    assert cli(*arguments, "--region", "rc_verb", "-o", tmp_path / "power.csv").code == 0
    truth = psylm.lmer(FORMULA, psylm.by_region(pilot, regions=["rc_verb"])).coefs.estimate.iloc[1]
    assert abs(pd.read_csv(tmp_path / "power.csv")["estimate"][0]) == pytest.approx(truth, abs=0.03)
    assert "overwrite" in cli(*arguments, "-o", tmp_path / "pilot.parquet").err


@pytest.mark.parametrize(("option", "value"), [("--effect", "40"), ("--effect", "a=b"), ("--subjects", "24-48")])
def test_a_malformed_option_is_named(cli, option, value):
    result = cli("power", FORMULA, "relative_clauses", option, value)
    assert (result.code, option in result.err, repr(value) in result.err) == (1, True, True)
