import math
from collections import Counter

import nltk
import numpy as np
import pandas as pd
import pytest

import psylm
from psylm import PsylmError, PsylmWarning
from psylm.theories import PCFG, coverage
from tests.theories.grammars.worked import (
    HALE_1,
    HALE_2,
    HALE_3,
    brute_force,
    random_grammar,
    strings,
    tree_probability,
)

TOY = """
S -> NP VP [1]
VP -> V1 [1]
V1 -> V1 PP [.25] | V NP [.75]
PP -> 'with' NP [1]
NP -> 'Jon' [.25] | 'the' N1 [.75]
N1 -> N [.75] | N1 PP [.25]
N -> 'dog' [.5] | 'stick' [.5]
V -> 'hit' [1]
"""
TREES = """
(ROOT (S (NP-SBJ (DT The) (NN dog)) (VP (VBD barked)) (. .)))
(ROOT (S (NP-SBJ (DT The) (NN cat)) (VP (VBD did) (RB n't) (VP (VB bark) (NP (-NONE- *)))) (. .)))
(ROOT (S (NP-SBJ (DT The) (NN dog)) (VP (VBD chased) (NP (DT the) (NN dog) (HYPH -) (NN cat))) (. .)))
"""


@pytest.mark.parametrize(
    ("rules", "sentence", "expected"),
    [
        (HALE_1, "the horse raced past the barn fell .", [0, 1, 0.190684, 0.064130, 0, 1, 5.122137, 1.989073]),
        (
            HALE_2,
            "the banker told about the buy-back resigned",
            [0.798547, 1.59946, 0.622262, 1.3212, 0, 1.59946, 5.983887],
        ),
        (
            HALE_2,
            "the banker who was told about the buy-back resigned",
            [0.798547, 1.59946, 3.59991, 3.45367, 0.498082, 1.3212, 0, 1.59946, 3.927123],
        ),
        (HALE_3, "the man who saw you saw me", [1.59946, 0, 1, 0.203159, 1.59946, 1, 1.59946]),
        (HALE_3, "the man who you saw saw me", [1.59946, 0, 1, 4.52793, 0, 1, 1.59946]),
        (TOY, "Jon hit the dog with the stick", [2, 0, 0.415037, 1, 1.192645, 0.415037, 1]),
    ],
    ids=["horse", "reduced", "unreduced", "subject", "object", "toy"],
)
def test_worked_surprisals(rules, sentence, expected):
    words = psylm.score(sentence, PCFG.from_string(rules, probabilities="as_printed"))
    assert words.surprisal.tolist() == pytest.approx(expected, abs=6e-6)
    assert set(words.status) == {"ok"}


@pytest.mark.parametrize(
    ("rules", "sentence", "entropies", "reductions"),
    [
        (
            HALE_1,
            "the horse raced past the barn fell .",
            [5.2475, 5.2475, 4.2475, 3.7529, 3.6053, 3.6053, 2.6053, 5.4248, 1.4762],
            [0, 1, 0.4946, 0.1476, 0, 1, 0, 3.9486],
        ),
        (
            TOY,
            "Jon hit the dog with the stick",
            [8.4630, 5.2996, 5.2996, 5.2723, 4.2723, 7.5055, 7.4782, 6.4782],
            [3.1634, 0, 0.0272, 1, 0, 0.0272, 1],
        ),
    ],
    ids=["horse", "toy"],
)
def test_worked_entropies(rules, sentence, entropies, reductions):
    grammar = PCFG.from_string(rules)
    words = psylm.score(sentence, grammar, measures=["entropy", "entropy_reduction"])
    assert grammar.entropies(sentence) == pytest.approx(entropies, abs=6e-5)
    assert words.entropy.tolist() == pytest.approx(entropies[:-1], abs=6e-5)
    assert words.entropy_reduction.tolist() == pytest.approx(reductions, abs=6e-5)


@pytest.mark.parametrize("seed", range(12))
def test_random_grammars_equal_brute_force(seed):
    grammar = random_grammar(seed)
    beginnings, totals, best = brute_force(grammar, 4, cut=True), brute_force(grammar, 4), brute_force(grammar, 4, max)
    for words in strings(4):
        prefix = sum(value for other, value in beginnings.items() if other[: len(words)] == words)
        assert grammar.prefix_probability(words) == pytest.approx(prefix, rel=1e-8, abs=0)
        assert grammar.probability(words) == pytest.approx(totals.get(words, 0), rel=1e-8, abs=0)
        if (tree := grammar.parse(words)) is None:
            assert words not in best
        else:
            assert tuple(tree.leaves()) == words
            assert [tree.prob(), tree_probability(grammar, tree)] == pytest.approx([best[words]] * 2, rel=1e-9, abs=0)


@pytest.mark.parametrize("seed", range(4))
def test_entropy_equals_the_slope_of_brute_force_sums(seed):
    grammar, step = random_grammar(seed), 1e-4

    def log_sum(words, power):
        raised = [rule._replace(probability=rule.probability**power) for rule in grammar.rules]
        sums = brute_force(PCFG(raised, "S", {}), 2, cut=True)
        return math.log(sum(value for other, value in sums.items() if other[: len(words)] == words))

    words = max(strings(2)[3:], key=grammar.prefix_probability)
    expected = [
        log_sum(part, 1) - (log_sum(part, 1 + step) - log_sum(part, 1 - step)) / (2 * step)
        for part in ((), words[:1], words)
    ]
    assert grammar.entropies(words, unit="nats") == pytest.approx(expected, rel=1e-5)


def test_entropy_and_samples_renormalise_rules_used_as_printed():
    grammar = PCFG.from_string("S -> A [.5] | 'c' [.5]\nA -> 'a' [.25] | 'b' [.25]", probabilities="as_printed")
    shares = np.array([1, 1, 4]) / 6
    assert grammar.entropies() == pytest.approx([-shares @ np.log2(shares)])
    assert grammar.sample(3000).count("c") / 3000 == pytest.approx(4 / 6, abs=0.03)


def test_samples_follow_the_grammar():
    grammar = random_grammar(3)
    sample = grammar.sample(4000, seed=1)
    assert sample == grammar.sample(4000, seed=1) != grammar.sample(4000, seed=2)
    for sentence, count in Counter(sample).most_common(5):
        expected = 4000 * grammar.probability(sentence)
        assert abs(count - expected) < 4 * math.sqrt(expected)
    assert max(len(tree.leaves()) for tree in grammar.sample_trees(200, max_tokens=2)) == 2
    with pytest.raises(PsylmError, match="Raise max_tokens"):
        PCFG.from_string("S -> 'a' 'b' [1]").sample(max_tokens=1)


def test_a_sentence_far_below_the_smallest_float_keeps_its_values():
    grammar = PCFG.from_string("S -> W S [.5] | W [.5]\nW -> 'a' [1e-10] | 'b' [1]")
    words = psylm.score("a " * 50, grammar)
    assert words.surprisal[1:].tolist() == pytest.approx([1 - math.log2(1e-10)] * 49)
    assert set(words.status) == {"ok"}
    assert grammar.parse("a " * 50).logprob() == pytest.approx(50 * (math.log2(1e-10) - 1))


def test_displayed_words_sum_their_tokens_and_sentences_restart():
    words = psylm.score("The horse raced past the barn fell. The horse fell.", PCFG.from_string(HALE_1))
    assert words.surprisal[6] == pytest.approx(5.122137 + 1.989073, abs=1e-5)
    assert words.surprisal[7:9].tolist() == [0, 1]


def test_the_grammars_own_spellings_win_and_unmentioned_marks_are_ignored():
    grammar = PCFG.from_string("""S -> 'café' V [1]\nV -> "don't" [.25] | 'u.s.' [.75]""")
    words = psylm.score(["“Café – don’t!”", "Café u.s."], grammar)
    assert words.surprisal.tolist() == pytest.approx([0, 0, 2, 0, -math.log2(0.75)])


def test_failed_sentences_get_nan_a_status_and_a_count():
    texts = ["The horse fell. The fell horse. The barn fell.", "The cow fell.", "The horse", "the " * 301]
    with pytest.warns(PsylmWarning) as caught:
        words = psylm.score(texts, PCFG.from_string(HALE_1))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'fell' at" in messages
    assert "'cow' at" in messages
    assert words.surprisal.isna().equals(~words.status.isin(["ok", "incomplete"]))
    assert words.word[words.unknown].tolist() == ["cow"]
    read_twice = pd.concat([words.assign(subject=1), words.assign(subject=2)])
    expected = {"ok": 2, "no parse": 1, "unknown word": 1, "incomplete": 1, "too long": 1}
    assert coverage(read_twice).sentences.to_dict() == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (HALE_3, r"line 3: the rules of NP sum to 0.99, not 1.*as_printed"),
        ("", "has no rules"),
        ("S -> 'a' [1]\nA 'b' [1]", "line 2.*one ->"),
        ("S -> 'a' [1] A -> 'b' [1]", "line 1.*one ->"),
        ("S -> 'a [1]", "line 1: cannot read"),
        ("S -> ‘a’ [1]", "straight quotes"),
        ("S -> 'a' [0,5] | 'b' [0,5]", "decimal point"),
        ("S -> 'a' [-1] | 'b' [2]", "cannot read"),
        ("S -> 'a' [.5] 'b' [.5]", r"Put \| between"),
        ("S -> dog [1]", "dog in S -> dog has no rules.*quotes"),
        ("S -> 'a' [1] | 'b'", "S -> 'b' has no probability"),
        ("S -> 'a' [.5]\nS -> 'a' [.5]", "line 2.*twice.*line 1"),
        ("S -> A [.5] | 'a' [.5]\nA -> A 'a' [1]", "line 2: no derivation of A ever ends"),
        ("S -> S S [.6] | 'a' [.4]", "total probability of 0.667"),
        ("%start T\nS -> 'a' [1]", "start category 'T'"),
    ],
)
def test_malformed_grammars_name_the_place(rules, message):
    with pytest.raises(PsylmError, match=message):
        PCFG.from_string(rules)


def test_infinite_sums_are_refused():
    with pytest.raises(PsylmError, match="infinity"):
        PCFG.from_string("S -> S 'a' [1] | 'a' [1]", probabilities="as_printed")
    critical = PCFG.from_string("S -> S S [.5] | 'a' [.5]")
    assert critical.prefix_probability("a a") == pytest.approx(0.5)
    with pytest.raises(PsylmError, match="entropy is infinite"):
        critical.entropies()


def test_the_notation_is_nltks(tmp_path):
    text = """# a comment\n%start S\nA -> 'a' [0.5] | "'s" [0.25] \\\n | [0.25]\nS -> A '#' A [1.0]"""
    (path := tmp_path / "rules.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    ours, theirs = PCFG.from_file(path).to_nltk(), nltk.PCFG.fromstring(text)
    assert (ours.start(), set(ours.productions())) == (theirs.start(), set(theirs.productions()))


def test_a_treebank_gives_relative_frequencies(tmp_path):
    (tmp_path / "toy.ptb").write_text(TREES)
    rules = {str(rule): rule.probability for rule in PCFG.from_treebank(tmp_path, rare=0).rules}
    assert (rules["NP -> DT NN"], rules["VP -> VB"], rules["NN -> 'dog'"]) == pytest.approx((3 / 4, 1 / 4, 3 / 5))


def test_a_treebank_grammar_is_proper_and_reads_unknown_words():
    grammar = PCFG.from_treebank(map(nltk.Tree.fromstring, TREES.strip().splitlines()))
    assert grammar.tables.total_mass() == pytest.approx(1)
    words = psylm.score("The dog-cat didn't growl.", grammar)
    assert (words.unknown.tolist(), set(words.status)) == ([False, False, False, True], {"ok"})
    assert grammar.parse("The dog growled.").pos() == [("The", "DT"), ("dog", "NN"), ("growled", "VBD"), (".", ".")]


def test_the_fingerprint_follows_the_rules():
    one, same, other = (
        PCFG.from_string(rules) for rules in (TOY, "# again" + TOY, TOY.replace("[.5] | 'stick' [.5]", "[1]"))
    )
    assert one.fingerprint == same.fingerprint != other.fingerprint
    assert [psylm.score("the dog", each).surprisal[1] for each in (one, other)] == pytest.approx([1, 0])
