import numpy as np
import pytest
from scipy import stats

import psylm
from psylm.theories import VectorSymbolic, decoding_accuracy

CODES = ["tensor", "hrr", "spatter"]


@pytest.mark.parametrize("code", CODES)
def test_a_vector_keeps_who_did_what(code):
    model = VectorSymbolic(code=code, dimension=2048)
    tree, swapped = "(S (NP the dog) (VP bit (NP a cat)))", "(S (NP the bit) (VP dog (NP cat a)))"
    assert model.decode(model.encode(swapped), tree) == ["the", "bit", "dog", "cat", "a"]
    assert model.decode(np.zeros(2048), tree) == [None] * 5


def test_tensor_products_are_exact_until_their_units_run_out():
    needed = 16 * (1 + 2 + 4)
    accuracy = [
        VectorSymbolic(code="tensor", dimension=size).accuracy("(S a (S b c))") for size in (needed, needed - 1)
    ]
    assert np.array(accuracy).tolist() == [[1, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(("code", "two", "three"), [("hrr", 2**-0.5, 3**-0.5), ("spatter", 0.5, 0.5)])
def test_accuracy_follows_from_the_signal_that_each_level_leaves(code, two, three):
    table = decoding_accuracy([3, 4, 5], [512], codes=[code], trials=300)
    # The word's similarity is its signal plus noise, and must beat the noise of each rival.
    noise = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))
    expected = [
        (stats.norm.cdf(512**0.5 * two * three ** (depth - 1) + noise) ** (99 + 2 * depth)).mean()
        for depth in table.depth
    ]
    np.testing.assert_allclose(table.accuracy, expected, atol=0.07)


def test_embedded_words_are_read_back_less_often():
    words = psylm.build("relative_clauses", items=3)
    model = VectorSymbolic(dimension=256, structure="dependencies", trials=30)
    scored = psylm.score(words, model)
    means = scored.groupby("region").probability_decoding.mean()
    assert means["main_verb"] == 1 > means["rc_verb"] > means["rc_noun"]
    assert psylm.score(words.query("item == 2"), model).equals(scored.query("item == 2"))


@pytest.mark.parametrize("options", [{"dimension": 8}, {"dimension": 10**9}, {"code": "bsc"}, {"trials": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(psylm.PsylmError, match=next(iter(options))):
        VectorSymbolic(**options)
