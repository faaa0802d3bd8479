import nltk
import pytest

import psylm
from psylm import PsylmError, PsylmWarning
from psylm.theories import PCFG, Parser, count_steps
from psylm.theories.grammars.moves import STRATEGIES
from psylm.theories.grammars.search import Search
from tests.theories.grammars.worked import HALE_1, HALE_3, random_grammar, strings, tree_probability

# At "raced" the main verb is 0.9 * 0.8 / (0.1 * 0.2) = 36 times as probable as the participle.
HORSE = """
S -> NP VP [1]
NP -> D N [0.9] | D N RC [0.1]
RC -> VBN PP [1]
VP -> VBD PP [0.8] | 'fell' [0.2]
PP -> 'past' D N [1]
D -> 'the' [1]
N -> 'horse' [0.5] | 'barn' [0.5]
VBD -> 'raced' [1]
VBN -> 'raced' [0.2] | 'ridden' [0.8]
"""
GARDEN_PATH = "The horse raced past the barn fell."
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def held_probability(grammar, strategy, sentence, beam):
    """After each word and at the end, the analyses' summed probability as a share of the chart's."""
    moves, prefixes = STRATEGIES[strategy](grammar), grammar.prefixes(grammar.tokens(sentence))
    words = [moves.word(word, word) for word in [*sentence, None]]
    search = Search(moves, words, [*prefixes.words, prefixes.end], beam, 10**6)
    search.run()
    return [sum(analysis.weight for analysis in kept) for kept in search.kept]


@pytest.mark.parametrize(
    ("strategy", "steps", "depths"),
    [
        ("top-down", [3, 1, 2, 2, 1], [2, 1, 1, 1, 0]),
        ("left-corner", [2, 2, 2, 2, 1], [2, 1, 1, 1, 0]),
        ("bottom-up", [1, 2, 1, 1, 4], [1, 1, 2, 3, 1]),
    ],
)
def test_steps_and_depths_of_a_transitive_sentence(strategy, steps, depths):
    counts = count_steps(nltk.Tree.fromstring("(S (NP (D the) (N dog)) (VP (V saw) (NP (D a) (N cat))))"), strategy)
    assert (counts["steps"].tolist(), counts["stack_depth"].tolist()) == (steps, depths)


@pytest.mark.parametrize(
    ("strategy", "growing"),
    [("top-down", {"left", "centre"}), ("bottom-up", {"right", "centre"}), ("left-corner", {"centre"})],
)
def test_only_centre_embedding_taxes_the_left_corner_parser(strategy, growing):
    def depth(pattern, levels):
        text = "(X a b)"
        for _ in range(levels):
            text = pattern.format(text)
        return count_steps(nltk.Tree.fromstring(text), strategy)["stack_depth"].max()

    patterns = {"left": "(X {} b)", "right": "(X a {})", "centre": "(X a (Y {} b))"}
    assert {name for name, pattern in patterns.items() if depth(pattern, 6) > depth(pattern, 3)} == growing


@each_strategy
@pytest.mark.parametrize("seed", range(6))
def test_every_node_is_one_step_and_the_stack_empties(strategy, seed):
    for tree in random_grammar(seed).sample_trees(40):
        if tree.leaves():
            counts = count_steps(tree, strategy)
            bare = sum(isinstance(child, str) for node in tree.subtrees() if len(node) > 1 for child in node)
            assert counts["steps"].sum() == len(list(tree.subtrees())) + bare
            assert counts["stack_depth"][-1] == (strategy == "bottom-up")


@each_strategy
@pytest.mark.parametrize(
    ("rules", "sentence"),
    [(HALE_1, "the horse raced past the barn fell ."), (HALE_3, "the man who you saw saw me")],
    ids=["left recursion", "empty rule"],
)
def test_a_wide_beam_holds_all_the_prefix_probability(strategy, rules, sentence):
    grammar = PCFG.from_string(rules, probabilities="normalize")
    totals = held_probability(grammar, strategy, sentence.split(), 1e8)
    assert totals == pytest.approx([1] * len(totals))


@each_strategy
@pytest.mark.parametrize("seed", range(6))
def test_searches_parse_what_random_grammars_allow(strategy, seed):
    grammar = random_grammar(seed)
    serial, wide = Parser(grammar, strategy=strategy), Parser(grammar, strategy=strategy, search="parallel", beam=300)
    for words in strings(2):
        best, first, last = grammar.parse(words), serial.parse(words), wide.parse(words)
        if best is None:
            assert first is last is None
        else:
            assert tuple(first.leaves()) == words
            assert tree_probability(grammar, first) > 0
            assert tree_probability(grammar, last) == pytest.approx(best.prob())


@each_strategy
@pytest.mark.parametrize(
    ("options", "garden_path"),
    [({}, 1), ({"search": "parallel", "beam": 35}, 1), ({"search": "parallel", "beam": 36}, 0)],
)
def test_a_garden_path_is_a_pruned_analysis(strategy, options, garden_path):
    parser = Parser(PCFG.from_string(HORSE), strategy=strategy, **options)
    words = psylm.score(GARDEN_PATH, parser)
    assert words.garden_path.tolist() == [0] * 6 + [garden_path]
    assert words.reanalysis.tolist() == [0] * 6 + [1]
    assert words.analyses[5] == 2 - garden_path
    assert words.revised[6] == {"top-down": 6, "left-corner": 5, "bottom-up": 4}[strategy]
    assert parser.parse(GARDEN_PATH)[0, 2].label() == "RC"


@each_strategy
def test_backtracking_costs_work_but_earlier_words_do_not_know_it(strategy):
    parser = Parser(PCFG.from_string(HORSE), strategy=strategy)
    hard, easy, plain = (
        psylm.score(text, parser)
        for text in (GARDEN_PATH, GARDEN_PATH.replace("raced", "ridden"), "The horse raced past the barn.")
    )
    assert hard.work[6] > easy.work[6]
    assert hard.work[:5].tolist() == plain.work[:5].tolist()
    assert not plain.reanalysis.any()
    led = psylm.score(GARDEN_PATH, Parser(parser.grammar, strategy=strategy, search="best"))
    assert led[["steps", "stack_depth"]].equals(hard[["steps", "stack_depth"]])


@pytest.mark.parametrize(
    ("text", "options", "status"),
    [
        ("The fell.", {}, "no parse"),
        ("The fell.", {"search": "best"}, "no parse"),
        ("The horse", {}, "incomplete"),
        (GARDEN_PATH, {"max_moves": 15}, "gave up"),
    ],
)
def test_failures_get_nan_and_a_status(text, options, status):
    with pytest.warns(PsylmWarning, match="NaN for whole sentences"):
        words = psylm.score([text, "The horse fell."], Parser(PCFG.from_string(HORSE), **options))
    assert words.groupby("item").status.first().tolist() == [status, "ok"]
    assert words.steps.isna().equals(words.status != "ok")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"beam": 3}, "has no beam"), ({"search": "parallel", "beam": 0.2}, "1 or more"), ({"strategy": "lc"}, "one of")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(PsylmError, match=message):
        Parser(PCFG.from_string(HORSE), **options)


@each_strategy
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_holds_nearly_all_the_probability_of_random_grammars(strategy, seed):
    grammar = random_grammar(seed)
    sentence = max(strings(2)[3:], key=grammar.probability)
    totals = held_probability(grammar, strategy, sentence, 1e4)
    assert all(0.95 < total < 1 + 1e-9 for total in totals)
