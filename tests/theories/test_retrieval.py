import math

import numpy as np
import pytest

import psylm
from psylm.theories import ACTR
from tests.theories.parsed import parsed

PARAMETERS = ("latency_factor", "max_strength", "mismatch_penalty", "noise")


@pytest.mark.parametrize(
    ("values", "times", "effects"),
    [  # means of 400,000 draws from an independent simulation
        ((0.15, 1, 1, 0.2), [83.2, 58.9, 210.5, 263.6], [24.3, -53.1]),
        ((0.15, 1.5, 0.25, 0.2), [50.1, 35.7, 77.4, 96.3], [14.4, -18.9]),
        ((0.14, 1.5, 1.5, 0.15), [45.8, 32.4, 260.5, 307.2], [13.4, -46.7]),
    ],
)
def test_the_standard_design(values, times, effects):
    options = dict(zip(PARAMETERS, values, strict=True))
    table = ACTR(**options).interference()
    np.testing.assert_allclose(table.retrieval_time, times, atol=1)
    np.testing.assert_allclose(table.effect.dropna(), effects, atol=1)
    np.testing.assert_allclose(ACTR(**options, distribution="logistic").interference().effect.dropna(), effects, atol=2)


def test_without_noise_there_is_inhibition_but_no_facilitation():
    table = ACTR(latency_factor=0.15, max_strength=1, mismatch_penalty=1, noise=0).interference()
    np.testing.assert_allclose(table.target_activation, [0.6534, 1, -0.5, -0.5], atol=5e-5)
    np.testing.assert_allclose(table.distractor_activation, [-0.8466, -2, -0.5, -2], atol=5e-5)
    np.testing.assert_allclose(table.retrieval_time, [78.04, 55.18, 247.31, 247.31], atol=0.005)
    assert table.probability_misretrieval.tolist() == [0, 0, 0.5, 0]


@pytest.mark.parametrize("distribution", ["normal", "logistic"])
@pytest.mark.parametrize("activations", [[0.2, 0.1, -0.4], [-1.4, -1.7], [-9], [0.5] * 12])
def test_the_integral_equals_the_mean_of_trials(distribution, activations):
    model = ACTR(noise=0.3, distribution=distribution, latency_exponent=0.8)
    outcome, trials = model.race(activations), model.sample(activations, 100_000, seed=1)
    assert outcome.winning.sum() + outcome.failure == pytest.approx(1, abs=1e-5)
    assert outcome.time == pytest.approx(trials.retrieval_time.mean(), abs=4 * trials.retrieval_time.sem() + 1e-6)
    shares = np.bincount(trials.retrieved + 1, minlength=len(activations) + 1) / len(trials)
    np.testing.assert_allclose([outcome.failure, *outcome.winning], shares, atol=0.006)


def test_a_sentence_by_hand():
    words = parsed("Keys/NNS/nsubj/4 to/IN/case/3 doors/NNS/nmod/1 rust/VBP/root/0")
    shared = 1.5 - math.log(2)
    to = 0.3**-0.5, (1.5 + 1.5 + 1.5) / 3
    doors = 0.3**-0.5, (1.5 + 1.5 + shared) / 3  # "to" shares its clause with "Keys"
    rust = 0.9**-0.5 + 0.6**-0.5, (1.5 + shared + (1.5 - math.log(3)) + shared) / 4  # "to" has used "Keys" again
    expected = [0, *(140 * math.exp(-spread) / trace for trace, spread in (to, doors, rust))]
    np.testing.assert_allclose(psylm.score(words, ACTR(noise=0)).retrieval_time, expected)


def test_attraction_speeds_ungrammatical_verbs_and_slows_grammatical_ones():
    words = psylm.score(psylm.build("agreement_noun_pp", items=2), ACTR())
    verbs = words.query("region == 'verb' and subject_number == 'singular'")
    times = verbs.groupby(["grammaticality", "attractor_number"]).retrieval_time.mean()
    assert times["ungrammatical", "plural"] < times["ungrammatical", "singular"]
    assert times["grammatical", "singular"] > times["grammatical", "plural"]
    errors = verbs.groupby("condition").probability_misretrieval.mean()
    assert errors.idxmax() == "singular_plural_ungrammatical"


def test_object_relatives_cost_more_at_their_verb():
    words = psylm.score(psylm.build("relative_clauses", items=1), ACTR())
    verbs = words.query("region == 'rc_verb'").set_index("condition")
    assert verbs.retrieval_time["object"] > verbs.retrieval_time["subject"]
    assert verbs.probability_misretrieval["subject"] < 0.001  # "who" is no rival of its own noun


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ACTR(noise=-1), "noise must be"),
        (lambda: ACTR(decay=math.nan), "decay must be"),
        (lambda: ACTR(latency_factor=140), "in seconds"),
        (lambda: ACTR(word_time=0.3), "in ms"),
        (lambda: ACTR().interference(target_age=1.3), "in ms"),
        (lambda: ACTR().interference(structural_weight=-1), "weights"),
        (lambda: ACTR().activation([1, 0]), "a row for each item"),
        (lambda: ACTR().activation([[1, 0]], weights=[1, 2, 3]), "for each cue"),
        (lambda: ACTR().race([]), "activation for each item"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(psylm.PsylmError, match=message):
        call()
