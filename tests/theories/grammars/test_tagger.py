import itertools
import math
import random
from collections import Counter

import nltk
import pytest

import psylm
from psylm import PsylmError, PsylmWarning
from psylm.theories import PCFG, BigramTagger


@pytest.mark.parametrize("seed", range(8))
def test_every_prefix_equals_brute_force(seed):
    generator = random.Random(seed)
    pairs = list(itertools.product("abcd", "XYZ"))
    weights = [generator.random() ** 2 for _ in pairs]
    corpus = [generator.choices(pairs, weights, k=4) for _ in range(25)]
    emitted, tags = Counter(pair for row in corpus for pair in row), Counter(tag for row in corpus for _, tag in row)
    follows = Counter(pair for row in corpus for pair in itertools.pairwise(["", *(tag for _, tag in row)]))

    def probability(words, path):
        steps = (follows[a, b] / sum(follows[a, c] for c in "XYZ") for a, b in itertools.pairwise(["", *path]))
        return math.prod(steps) * math.prod(emitted[pair] / tags[pair[1]] for pair in zip(words, path, strict=True))

    words = [word for word, _ in corpus[0] + corpus[1]][:6]
    prefixes = [" ".join(words[:length]) for length in range(1, 7)]
    scored = psylm.score(prefixes, BigramTagger(corpus, rare=0, smoothing=0))
    previous = []
    for length, (_, rows) in enumerate(scored.groupby("item"), 1):
        paths = [probability(words[:length], path) for path in itertools.product("XYZ", repeat=length)]
        reading, last = rows.tag.tolist(), rows.iloc[-1]
        assert probability(words[:length], reading) == pytest.approx(max(paths), rel=1e-7, abs=0)
        assert rows.surprisal.sum() == pytest.approx(-math.log2(sum(paths)))
        changed = sum(old != new for old, new in zip(previous, reading, strict=False))
        assert (last.first_tag, last.revised, last.reanalysis) == (reading[-1], changed, changed > 0)
        previous = reading


def test_a_tie_is_no_reanalysis():
    corpus = ["x_A y_D", "x_B y_C"]
    assert psylm.score("x y", BigramTagger(corpus, rare=0, smoothing=0)).reanalysis.tolist() == [0, 0]


def test_clitics_and_unknown_words_are_tagged():
    tree = nltk.Tree.fromstring("(S (NP (NNS Dogs)) (VP (VBP do) (RB n't) (VB bark)) (. .))")
    words = psylm.score("Dogs don't purr.", BigramTagger.from_treebank([tree]))
    assert (words.tag.tolist(), words.unknown.tolist()) == (["NNS", "VBP RB", "VB ."], [False, False, True])


def test_an_impossible_sequence_gets_nan():
    with pytest.warns(PsylmWarning, match="'the' at"):
        words = psylm.score("dog the", BigramTagger(["the_D dog_N", "dog_N"], rare=0, smoothing=0))
    assert words.tag.isna().all()
    assert set(words.status) == {"no parse"}


@pytest.mark.parametrize(
    ("corpus", "message"),
    [(["a_D", "the_D dog"], "Sentence 2.*'dog'"), ([["at"]], "'at'"), ("corpus.txt", "list of"), ([""], "no tagged")],
)
def test_bad_corpora_are_refused(corpus, message):
    with pytest.raises(PsylmError, match=message):
        BigramTagger(corpus)


def test_the_record_makes_a_methods_paragraph():
    trees = [nltk.Tree.fromstring("(S (N dogs) (V bark))")]
    models = {"tagger": BigramTagger.from_treebank(trees), "grammar": PCFG.from_treebank(trees)}
    text = str(psylm.describe(psylm.score("dogs bark", models)))
    assert "bigram tagger" in text
    assert "PCFG" in text
