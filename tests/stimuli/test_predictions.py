import random

import numpy as np
import pytest

from psylm import PsylmError
from psylm.stimuli.predictions import parse_prediction

VALUES = {("a", "x"): 5.0, ("a", "y"): 3.0, ("b", "x"): 1.0, ("6", "no-gap"): 2.0, ("*", "x"): 6.0, ("*", "y"): 9.0}


@pytest.mark.parametrize(
    ("formula", "margin", "holds"),
    [
        ("a[x] > a[y]", 2, True),
        ("a[x]<a[y]", -2, False),
        ("a[x] > a[x]", 0, False),
        ("*[x] < (*;%y%)", 3, True),
        ("( 6 ; %no-gap% ) > 1.5", 0.5, True),
        ("a[x]-a[y]-b[x] > 0", 1, True),
        ("a[x] - [a[y] - b[x]] > 0", 3, True),
        ("a[x] - (a[y] - b[x]) > -1e1", 13, True),
        ("7-a[ x ] > .5", 1.5, True),
        ("a[x] = 5.001", 0.00005001, True),
        ("a[x] = 5.002", -0.00094998, False),
        ("a[x] > 1 & a[y] > 2", 1, True),
        ("a[x] > 6 | a[y] > 2", 1, True),
        ("a[x] > 1 | a[y] > 2 & b[x] > 2", -1, False),  # & binds no tighter than |
        ("a[x] > 1 | [a[y] > 2 & b[x] > 2]", 4, True),
    ],
)
def test_formulas(formula, margin, holds):
    prediction = parse_prediction(formula)
    assert prediction.margin(VALUES) == pytest.approx(margin)
    assert prediction.holds(VALUES) == holds


def test_cells_keep_users_names():
    cells = parse_prediction('rc-verb[pl.sg] + "Main clause"[no gap] > Präp_2[a/b] + (3;%c%)').cells
    assert cells == {("rc-verb", "pl.sg"), ("Main clause", "no gap"), ("Präp_2", "a/b"), ("3", "c")}


def test_random_formulas_agree_with_python():
    rng = random.Random(0)
    values = {(r, c): np.array([rng.randrange(9) for _ in range(30)], float) for r in "ab" for c in "xy"}

    def quantity(depth):
        if depth and rng.random() < 0.6:
            return f"({quantity(depth - 1)} {rng.choice('+-')} {quantity(depth - 1)} - {quantity(0)})"
        return f"{rng.choice('ab')}[{rng.choice('xy')}]"

    def claim(depth):
        if depth and rng.random() < 0.6:
            return f"({claim(depth - 1)} {rng.choice('&|')} {claim(depth - 1)})"
        return f"({quantity(2)} {rng.choice('<>')} {quantity(2)})"

    names = {r: {c: values[r, c] for c in "xy"} for r in "ab"} | {"x": "x", "y": "y"}
    for _ in range(100):
        prediction = parse_prediction(claim(2))
        expected = eval(prediction.formula, names)
        assert (prediction.holds(values) == expected).all()
        assert ((prediction.margin(values) > 0) == expected).all()


def test_a_missing_value_leaves_no_margin():
    values = {("a", "x"): [np.nan, np.inf, np.inf], ("a", "y"): [1, np.inf, 1]}
    np.testing.assert_equal(parse_prediction("a[x] > a[y] | a[y] > 0").margin(values), [np.nan, np.nan, np.inf])


@pytest.mark.parametrize(
    ("formula", "problem", "column"),
    [
        ("", "expected region", 0),
        ("a[x] > verb", "expected region", 7),
        ("a[x] > a[]", "expected region", 7),
        ("a[x] - a[y]", "not a claim", 0),
        ("a[x] > 1 & a[y]", "not a claim", 11),
        ("a[x] >= a[y]", "comparisons are", 6),
        ("a[x] > a[y] > 0", "expected & or", 12),
        ("a[x] > 1 and a[y] > 1", "expected & or", 9),
        ("(a[x] > 1) + 2 > 0", "quantity is needed", 0),
        ("[a[x] > 1)", "expected ]", 9),
        ("2 > 1", "no region", 0),
        ("(" * 5000, "nested", 50),
    ],
    ids=lambda value: str(value)[:25],
)
def test_mistakes_are_pointed_at(formula, problem, column):
    with pytest.raises(PsylmError, match=problem) as error:
        parse_prediction(formula)
    assert str(error.value).splitlines()[-1].index("^") == 4 + column


def test_comparisons_stand_by_themselves():
    parts = parse_prediction("[a[x] + b[x] < a[y]] & (a[x] - a[y] > 0 | a[x] > b[x]) & a[x] = a[y]").comparisons
    assert [part.formula for part in parts] == ["a[x] + b[x] < a[y]", "a[x] - a[y] > 0", "a[x] > b[x]", "a[x] = a[y]"]
    assert [part.is_choice for part in parts] == [True, False, False, False]
