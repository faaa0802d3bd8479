import numpy as np
import pytest

import psylm

FORMULA = "log(rt) ~ extraction + (1 | subject) + (1 | item)"


@pytest.fixture(scope="module")
def data():
    lists = psylm.make_lists(psylm.build("relative_clauses", items=16))
    return psylm.simulate(lists, subjects=24, effects={"rc_verb[object]": 80})


def verb(table):
    return table[table.region == "rc_verb"]


def test_each_cell_is_the_fit_that_one_would_make_by_hand(data):
    cutoffs = {"above": [800, 2000], "sd": [False, 2]}
    grid = psylm.robustness(FORMULA, data, cutoffs=cutoffs, exclusions={"above": 700, "below": 200}, select=verb)
    grid = grid.set_index(["cutoffs", "transform"])
    assert len(grid) == 12 and grid.attrs["psylm"]["analysis"]["simulated"]
    for cell, left, rules in [
        (("≤ 800", "raw"), "rt", {"above": 800, "below": 200}),
        (("≤ 2000, 2 SD", "log"), "log(rt)", {"above": 2000, "below": 200, "sd": 2}),
        (("≤ 800, 2 SD", "inverse"), "-1000/rt", {"above": 800, "below": 200, "sd": 2}),
    ]:
        fit = psylm.lmer(FORMULA.replace("log(rt)", left), verb(psylm.exclude(data, **rules)))
        assert grid.loc[cell, "nobs"] == fit.nobs
        assert grid.loc[cell, fit.coefs.columns].tolist() == fit.coefs.iloc[1].tolist()


def test_effects_are_differences_in_ms_on_every_scale(data):
    grid = psylm.robustness(FORMULA, verb(data)).set_index("transform")
    times = verb(data).groupby("extraction").rt
    means = {"raw": np.mean, "log": lambda rt: np.exp(np.log(rt).mean()), "inverse": lambda rt: 1 / (1 / rt).mean()}
    for transform, mean in means.items():
        assert grid.effect[transform] == pytest.approx(times.agg(mean).diff().iloc[1])
    assert (grid.effect_low < grid.effect).all() and (grid.effect < grid.effect_high).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoffs": {"above": 3000}}, "must be a list"),
        ({"cutoffs": {"above": [3000, 3000]}}, "twice"),
        ({"cutoffs": {"above": [5]}}, "With the cut-offs '≤ 5'"),
        ({"cutoffs": {"above": list(range(900, 950)), "below": list(range(1, 50))}}, "the limit is 1,000"),
        ({"transforms": ["sqrt"]}, "'raw', 'log', 'inverse'"),
        ({"terms": "extraction"}, "Did you mean 'extractionobject'"),
    ],
)
def test_a_bad_grid_is_refused(data, options, message):
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.robustness(FORMULA, verb(data), **options)
