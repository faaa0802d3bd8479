"""Each refusal names the term, column or cell."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import psylm
from psylm import PsylmError


@pytest.fixture(scope="module")
def data(study):
    data = study.assign(flat=3.0, same="one", row=range(len(study)), age=study.subject * 1.5 + 20, twin=study.y * 2)
    data["zeroed"] = study.rt.mask(study.index == 17, 0)
    data["typed"] = study.rt.round().astype(str).mask(study.index == 5, "n/a")
    data["written"] = study.a.mask(study.index == 2, "NA")
    data["numerals"] = study.rt.astype(str)
    data["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(study.item, "D")
    data["perfect"] = study.hit.mask(study.a == "r", 1)
    data["none"] = study["count"].mask(study.b == "yes", 0)
    return data.assign(
        steady=study.subject % 2, empty=np.nan, copy=study.subject + 100, endless=study.x.mask(study.index == 3, np.inf)
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + (1 | subjet)", "'subjet'.*Did you mean 'subject'"),
        ("RT ~ a", "'RT'.*Did you mean 'rt'"),
        ("typed ~ a", "typed holds numbers, but the row with index 5 has the text 'n/a'"),
        ("log(typed) ~ a", "index 5 has the text 'n/a'"),
        ("y ~ typed", r"index 5 has the text 'n/a'.*factor\(typed\)"),
        ("y ~ numerals", "numbers stored as text"),
        ("y ~ when", "'when' holds datetime"),
        ("b ~ x", "response b has the labels no, yes.*glmer"),
        ("flat ~ a + (1 | subject)", "flat is the same in every row"),
        ("y ~ twin + (1 | subject)", "predict the response exactly"),
        ("y ~ twin", "predict the response exactly"),
        (
            "log(zeroed) ~ a",
            r"log\(zeroed\) is infinite or undefined in 1 of the rows, first at index 17, where zeroed = 0",
        ),
        ("y ~ sqrt(x - 3)", r"sqrt\(x - 3\) is infinite or undefined"),
        ("y ~ scale(endless)", "index 3, where endless = inf"),
        ("y ~ empty", "No row has all.*empty"),
        ("y ~ same", "same has only the level 'one'"),
        ("y ~ log(a)", "a is a factor, not a number"),
        ("y ~ I(a == 'P')", "no level 'P'. Did you mean 'p'"),
        ("y ~ factor(a, levels = c('q', 'p'))", "leave out 'r'"),
        ("y ~ poly(x, 2.5)", "degree must be a whole number"),
        ("y ~ poly(steady, 2)", "at least 3 different values"),
        ("y ~ scale(x, centre = TRUE)", "scale takes x, center, scale"),
        ("y ~ factor(row)", "coefficients and only"),
        ("y ~ (1 | same)", "same has only one level"),
        ("y ~ (1 | row)", r"\(1 \| row\) cannot be told from the residual"),
        ("y ~ (1 + group | subject)", "groupyoung does not vary within any subject"),
        ("y ~ (1 + age || subject)", "age does not vary within any subject"),
        ("y ~ (1 | subject) + (1 + x | subject)", r"leave open the variances or correlations of \(Intercept\)"),
        ("y ~ (0 + group | subject)", "leave open .* groupold, groupyoung"),
        ("y ~ (1 + a | subject) + (1 | subject:a)", r"\(1 \| subject:a\).*leave open"),
        ("y ~ I(1 - item %in% c(1, 2))", "parentheses of its own"),
        ("y ~ (1 | written)", 'written holds the text "NA"'),
        ("y ~ (1 | subject) + (1 | copy)", "subject and copy group the rows in the same way"),
        ("y ~ a + (1 | a)", "fixed effects already give each a its own"),
        ("cbind(y, x) ~ a", "Only a binomial glmer"),
        ("y ~ 0", "nothing to fit"),
        ("y", "needs a response, one ~"),
        ("", "needs a response, one ~"),
        ("y ~ a +", "missing"),
        ("y ~ a b", "missing"),
        ("y ~ a + (1 | subject", "parentheses do not match"),
        ("y ~ a + 1 | subject", "parentheses of its own"),
        ("y ~ a * (1 | subject)", "parentheses of its own"),
        ("y ~ (0 | subject)", "needs an effect before the bar"),
        ("y ~ ( | subject)", "needs an effect before the bar"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ 2 * x", "arithmetic goes in I"),
        ("y ~ .", "out of place"),
        ("y ~ x:offset(z)", "offset must stand by itself"),
        ("y ~ (a + b + x + z)^40", "more than 10,000 terms"),
        ("y ~ " + " * ".join(f"v{n}" for n in range(40)), "more than 10,000 terms"),
        ("y ~ " + "I(" + "-" * 9000 + "x)", "too long or too deeply nested"),
        ("y ~ " + "x + " * 3000 + "x", "the limit is 10,000"),
    ],
    ids=lambda value: value[:40],
)
def test_lmer_refuses(formula, message, data):
    with pytest.raises(PsylmError, match=message):
        psylm.lmer(formula, data)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("perfect ~ a + x + (1 | subject)", "binomial", r"separated.*a = r.*ar would be infinite"),
        ("I(x > 2) ~ x", "binomial", "separated"),
        ("none ~ b + (1 | subject)", "poisson", "separated.*b = yes"),
        ("steady ~ x + (1 | subject)", "binomial", "never varies within a subject"),
        ("hits ~ a", "binomial", r"must be 0 or 1.*cbind"),
        ("a ~ x", "binomial", "labels p, q, r, but the model needs two labels"),
        ("cbind(hits, hits - total) ~ a", "binomial", "whole and not negative"),
        ("rt ~ a", "poisson", "whole and not negative"),
        ("hit ~ a + (1 | row)", "binomial", "cannot be told from the residual"),
        ("hit ~ a", "gamma", "family must be one of 'binomial', 'poisson'"),
    ],
)
def test_glmer_refuses(formula, family, message, data):
    with pytest.raises(PsylmError, match=message):
        psylm.glmer(formula, data, family=family)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrasts": "deviation"}, "must be one of 'centred'"),
        ({"contrasts": {"A": "sum"}}, "Did you mean 'a'"),
        ({"contrasts": {"x": "sum"}}, r"factor\(x\)"),
        ({"contrasts": {"a": {"h": {"p": 1, "q": 1}}}}, "sum to 2"),
        ({"contrasts": {"a": {"h": {"p": 1, "s": -1}}}}, "no 's' in a"),
        ({"contrasts": {"a": {"h": {"p": 1, "q": -1}, "i": {"p": -2, "q": 2}}}}, "redundant"),
        ({"contrasts": {"a": {"p": 1, "q": -1}}}, "must map levels to numbers"),
        ({"contrasts": {"a": {"h": {"p": "1", "q": None}}}}, "must map levels to numbers"),
        ({"contrasts": {"a": np.eye(3)}}, "a name or named weights"),
        ({"simplify": True}, "'correlations', 'slopes'"),
        ({"engine": "R"}, "'psylm', 'pymer4'"),
        ({"reml": "no"}, "reml must be"),
    ],
)
def test_options_are_checked(options, message, data):
    with pytest.raises(PsylmError, match=message):
        psylm.lmer("y ~ a + x + (1 | subject)", data, **options)


def test_one_row_a_cell_cannot_carry_every_slope(study):
    means = study.groupby(["subject", "a", "b"], as_index=False).y.mean()
    with pytest.raises(PsylmError, match=r"subject has 108 effects for 108 rows.*highest-order slope"):
        psylm.lmer("y ~ a * b + (1 + a * b | subject)", means)
    with pytest.raises(PsylmError, match="cannot be told from the residual"):
        psylm.lmer("y ~ b + (1 + b || subject)", means[means.a == "p"])
    pairs = study.assign(pair=study.index // 2)
    assert psylm.lmer("y ~ x + (1 + x || pair)", pairs.head(300)).converged  # a continuous slope is another matter


@pytest.mark.parametrize(
    "term",
    ["open('{}', 'w')", "I(open('{}', 'w'))", "I(x.tofile('{}'))", "eval('open(\"{}\", \"w\")')", "{{open('{}', 'w')}}",
     "I((lambda: open('{}', 'w'))())", "log(x, __import__('pathlib').Path('{}').touch())", "`open('{}', 'w')`"],
)  # fmt: skip
def test_a_formula_runs_no_code(term, data, tmp_path):
    with pytest.raises(PsylmError):
        psylm.lmer(f"y ~ {term.format(tmp_path / 'made')}", data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("formula", ["y ~ factor(one)", "y ~ (1 | one) + (1 | other)"])
def test_too_large_a_model_is_refused_before_it_is_allocated(formula):
    random = np.random.default_rng(0)
    data = pd.DataFrame({name: random.integers(0, 25_000, 60_000) for name in ("y", "one", "other")})
    tracemalloc.start()
    with pytest.raises(PsylmError, match="over the limit of 8 GB"):
        psylm.lmer(formula, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
