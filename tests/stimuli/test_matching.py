import itertools

import numpy as np
import pandas as pd
import pytest

import psylm
from psylm import PsylmError
from psylm.stimuli.matching import match_items
from tests.stimuli.designs import design, table


def rated(words, seed, shift=1.0):
    """With a rating for each text, higher in condition b."""
    texts = words.groupby(["item", "condition"]).ngroup()
    noise = np.random.default_rng(seed).normal(size=texts.max() + 1)
    return words.assign(rating=noise[texts] + shift * (words.condition == "b"))


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_is_the_best_of_all(seed):
    words = rated(design(12), seed)
    gaps = words.pivot_table("rating", "item", "condition").eval("a - b")
    best = min(
        itertools.combinations(gaps.index, 4), key=lambda c: gaps[list(c)].sum() ** 2 + (gaps[list(c)] ** 2).sum()
    )
    pd.testing.assert_frame_equal(match_items(words, 4, on="rating"), words[words.item.isin(best)])


def test_between_item_levels_get_equal_shares_means_and_spreads():
    words = rated(pd.concat([design(150, "a"), design(100, "b", first=200)], ignore_index=True), 0)
    cells = match_items(words, 40, on="rating").query("position == 1").groupby("condition").rating
    assert cells.size().tolist() == [20, 20]
    assert np.ptp(cells.mean()) < 0.01 and np.ptp(cells.std()) < 0.01


def test_matching_clears_what_check_found():
    common = ["car", "dog", "house", "man", "water", "book", "door", "tree", "table", "horse"]
    others = ["ocelot", "gherkin", "quagmire", "zeppelin", "trombone", "aqueduct", "road", "ship", "chair", "plant"]
    texts = [
        (item, condition, f"a:Number {item} saw the|noun:{noun}|b:again.")
        for item, pair in enumerate(zip(common, others, strict=True))
        for condition, noun in zip("xy", pair, strict=True)
    ]
    words = table(texts, critical=["noun"], language="en")
    chosen = match_items(words, 4)
    assert chosen.item.unique().tolist() == [6, 7, 8, 9]
    assert set(psylm.check(words).problems.check) == {"matching"} and psylm.check(chosen).problems.empty


@pytest.mark.parametrize(
    ("words", "items", "options", "message"),
    [
        (design(4), 5, {"on": "length"}, "only 4 items"),
        (design(4, "a"), 2, {"on": "length"}, "nothing to match"),
        (design(4), 2, {}, "depend on the language"),
        (design(4), 2, {"on": "lenght"}, "Did you mean"),
        (design(4), 2, {"on": "word"}, "does not hold numbers"),
        (design(4), 2, {"on": []}, "at least one measure"),
        (design(4), 2, {"on": "length", "regions": "verb"}, "no region 'verb'"),
        (design(4).assign(x=[np.nan] + [1.0] * 15), 2, {"on": "x"}, "Item 1, condition a has no x"),
        (pd.concat([design(4), design(4, "ab", "f")]), 2, {}, "takes one experiment"),
        (pd.concat([design(4, "a"), design(4, "b", first=5)]), 3, {}, "shared equally"),
    ],
)
def test_refusals(words, items, options, message):
    with pytest.raises(PsylmError, match=message):
        match_items(words, items, **options)
