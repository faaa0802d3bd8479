import numpy as np
import pytest

import psylm
from psylm import PsylmError


def compare(data, *formulas, **options):
    return psylm.compare(*(psylm.lmer(formula, data) for formula in formulas), **options)


def test_reml_fits_are_refitted_and_it_says_so(sleep):
    """Bates et al. (2015), section 5.2."""
    result = compare(
        sleep, *(f"Reaction ~ Days + {r}" for r in ("(Days | Subject)", "(1 | Subject)", "(Days || Subject)"))
    )
    assert list(result.table.index) == [2, 3, 1]
    np.testing.assert_allclose(result.table.statistic, [np.nan, 42.08, 0.06], atol=0.005)
    assert "Refitted by ML" in str(result) and not any(fit.reml for fit in result.fits)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x + (1 | subject)", "poly(x, 2) + (1 | subject)"),
        ("a + (1 | subject) + (1 | a:subject)", "a + (1 + a | subject)"),
        ("scale(x)", "x + (1 | subject)"),
        ("a + (1 | subject)", "a + (0 + b | subject)"),
        ("a + offset(z) + (1 | subject:b)", "a + z + (1 | b:subject) + (1 | item)"),
    ],
)
def test_nesting_is_judged_on_the_columns(small, large, study):
    assert 0 <= compare(study, f"y ~ {small}", f"y ~ {large}").table.p_value[2] <= 1


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("y ~ x + (1 | subject)", "y ~ a + (1 | subject)", "not nested.*lacks x"),
        ("y ~ x + (1 | item)", "y ~ x + a + (1 | subject)", r"lacks \(1 \| item\)"),
        ("y ~ (x | subject)", "y ~ a + (x + b || subject)", r"lacks \(1 \+ x \| subject\)"),
        ("y ~ (1 | subject:a)", "y ~ x + (1 + b + x | subject)", r"lacks \(1 \| subject:a\)"),
        ("y ~ x + offset(z)", "y ~ x + a", "lacks the offset"),
        ("y ~ x", "y ~ scale(x)", "the same model"),
        ("rt ~ x", "log(rt) ~ x + a", r"different responses \(rt, log\(rt\)\)"),
    ],
)
def test_invalid_tests_are_refused(one, other, message, study):
    with pytest.raises(PsylmError, match=message):
        compare(study, one, other)


def test_information_criteria_need_no_nesting(study):
    table = compare(study, "y ~ x + (1 | subject)", "y ~ z + (1 | subject)", test="none").table
    assert table.p_value.isna().all() and table.aic[1] < table.aic[2]


@pytest.mark.parametrize("index", ["unique", "repeated"])
def test_as_many_rows_are_not_the_same_rows(index, study):
    data = study.assign(
        x=study.x.mask(study.index == 0), z=study.z.mask(study.index == 1), y=study.y.mask(study.index < 2, 0)
    )
    data = data.assign(subject=data.subject.mask(data.index < 2, 0)).set_axis(
        data.index if index == "unique" else data.item
    )
    formulas = "y ~ x + (1 | subject)", "y ~ z + (1 | subject)"
    with pytest.raises(PsylmError, match=r'different rows.*rows="common"'):
        compare(data, *formulas, test="none")
    common = compare(data, *formulas, test="none", rows="common")
    assert common.table.equals(compare(data.iloc[2:], *formulas, test="none").table)


def test_the_same_rows_may_come_shuffled_or_renumbered(study):
    small = psylm.lmer("y ~ x + (1 | subject)", study.iloc[5:])
    results = [
        psylm.compare(small, psylm.lmer("y ~ x + a + (1 | subject)", data)).table.statistic[2]
        for data in (study.iloc[5:], study.iloc[5:].sample(frac=1, random_state=0), study.iloc[5:].reset_index())
    ]
    assert results == pytest.approx([results[0]] * 3, abs=1e-5)


def test_families_are_not_mixed(study):
    with pytest.raises(PsylmError, match="different families"):
        psylm.compare(psylm.lmer("hit ~ 1", study), psylm.glmer("hit ~ x", study))
