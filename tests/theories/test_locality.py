import numpy as np
import pandas as pd
import pytest

import psylm
from psylm.theories import DLT, DependencyLength, OpenNodes, add_trees
from tests.theories.parsed import parsed

DOUBLE = (
    "The/DT/det/2 dog/NN/nsubj/11 that/WDT/obj/10 the/DT/det/5 cat/NN/nsubj/10 that/WDT/obj/9 the/DT/det/8 "
    "mouse/NN/nsubj/9 bit/VBD/acl:relcl/5 chased/VBD/acl:relcl/2 ran/VBD/root/0"
)
REST = "to/IN/case/9 the/DT/det/9 editor/NN/obl/{} hoped/VBD/root/0 for/IN/case/13 a/DT/det/13 story/NN/obl/10"
HEAD = "The/DT/det/2 reporter/NN/nsubj/10"
SUBJECT = f"{HEAD} who/WP/nsubj/4 sent/VBD/acl:relcl/2 the/DT/det/6 photographer/NN/obj/4 {REST.format(4)}"
OBJECT = f"{HEAD} who/WP/obj/6 the/DT/det/5 photographer/NN/nsubj/6 sent/VBD/acl:relcl/2 {REST.format(6)}"
REDUCED = "The/DT/det/2 dog/NN/nsubj/6 the/DT/det/4 cat/NN/nsubj/5 bit/VBD/acl:relcl/2 ran/VBD/root/0"
THAT = "dogs/NNS/nsubj/5 that/{} cats/NNS/nsubj/4 bit/VBD/acl:relcl/1 ran/VBD/root/0"
LISTED = (
    "Boys/NNS/nsubj/9 near/IN/case/3 dogs/NNS/nmod/1 owners/NNS/conj/3 of/IN/case/6 cats/NNS/nmod/4 "
    "and/CC/cc/8 birds/NNS/conj/3 ran/VBD/root/0"
)
FRONTED = "On/IN/case/2 Monday/NNP/obl/5 dogs/NNS/nsubj/5 were/AUX/aux/5 running/VBG/root/0"
TEN = (
    "Ten/CD/nummod/4 really/RB/advmod/3 ecstatic/JJ/amod/4 cousins/NNS/nsubj/10 of/IN/case/7 four/CD/nummod/7 "
    "teachers/NNS/nmod/4 are/VBP/aux/10 quickly/RB/advmod/10 laughing/VBG/root/0"
)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (DOUBLE, {}, "0 1 0 0 1 0 0 1 3 7 5"),  # Lakretz, Dehaene & King (2020), Box 1
        (DOUBLE, {"heads": "content"}, "0 1 0 0 1 0 0 1 3 7 5"),
        (DOUBLE, {"gap": "before"}, "0 1 0 0 1 0 0 1 2 6 5"),
        (SUBJECT, {}, "0 1 0 1 0 1 1 0 1 4 0 0 1"),
        (SUBJECT, {"heads": "content"}, "0 1 0 1 0 1 0 0 2 4 0 0 1"),
        (OBJECT, {}, "0 1 0 0 1 3 0 0 1 4 0 0 1"),
        (REDUCED, {}, "0 1 0 1 3 3"),
        *((THAT.format(that), {}, "1 0 1 3 3") for that in ("WDT/obj/4", "IN/mark/4", "IN/dobj/4")),
        ("dogs/NNS/nsubj/4 that/IN/nsubj/3 bit/VBD/acl:relcl/1 ran/VBD/root/0", {}, "1 0 1 2"),
        ("men/NNS/root/0 whose/WP$/nmod:poss/3 dogs/NNS/obj/5 cats/NNS/nsubj/5 bit/VBD/acl:relcl/1", {}, "1 0 1 1 3"),
        ("dogs/NNS/nsubj/5 that/WDT/obj/4 you/PRP/nsubj/4 bit/VBD/acl:relcl/1 ran/VBD/root/0", {}, "1 0 0 2 2"),
        ("Jo/NNP/nsubj/2 said/VBD/root/0 that/IN/mark/5 dogs/NNS/nsubj/5 ran/VBD/ccomp/2", {}, "1 1 0 1 2"),
        (TEN, {}, "0 0 0 1 0 0 1 2 0 0"),
        ("Mill/NN/compound/2 owners/NNS/nsubj/3 ran/VBD/root/0", {}, "0 1 1"),
    ],
)
def test_integration(text, options, expected):
    assert psylm.score(parsed(text), DLT(**options)).integration.tolist() == list(map(int, expected.split()))


@pytest.mark.parametrize(
    ("text", "variant", "expected"),
    [
        (DOUBLE, "v", "0 1 0 0 1 0 0 1 5 11 8"),
        (LISTED, "m", "1 0 1 1 0 1 0 3 5"),
        (LISTED, "c", "1 0 1 1 0 1 0 1 3"),
        (FRONTED, "c", "0 1 1 3 0"),
        (FRONTED, "m", "0 1 1 1 0"),
        (FRONTED, "cvm", "0 1 1 2 1"),
    ],
)
def test_variants(text, variant, expected):
    scored = psylm.score(parsed(text), DLT(variants="all"))
    assert scored[f"integration_{variant}"].tolist() == list(map(int, expected.split()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # Each relative pronoun adds a verb and a gap, and each determiner a noun.
        (DOUBLE, "2 1 3 4 3 5 6 5 3 1 0"),
        (REDUCED, "2 1 4 3 1 0"),
        (SUBJECT, "2 1 3 2 2 1 2 2 1 0 1 1 0"),
    ],
)
def test_storage(text, expected):
    assert psylm.score(parsed(text), DLT()).storage.tolist() == list(map(int, expected.split()))


def test_open_nodes_match_the_published_example_from_either_structure(tmp_path):
    expected = [1, 2, 3, 3, 4, 5, 6, 2, 3, 4]  # Lakretz et al. (2019)
    (tmp_path / "a.ptb").write_text(
        "( (S (NP Ten (AP really ecstatic) cousins (PP of (NP four teachers))) (VP are (VP quickly laughing)) (. .)))"
    )
    words = add_trees(parsed(TEN), tmp_path)
    for structure, closed_last in (("tree", 3), ("dependencies", 2)):  # dependencies imply no verb phrase
        scored = psylm.score(words, OpenNodes(structure=structure))
        assert scored.open_nodes.tolist() == expected
        assert scored.closed_nodes.tolist() == [0, 0, 1, 0, 0, 0, 3, 0, 0, closed_last]
        assert scored.tree_depth.tolist() == [2, 3, 3, 2, 3, 4, 4, closed_last - 1, closed_last, closed_last]


@pytest.mark.parametrize("seed", range(5))
def test_any_tree_gets_values_and_lengths_add_up(seed):
    generator, tables = np.random.default_rng(seed), []
    relations = ["nsubj", "obj", "case", "mark", "aux", "cop", "cc", "conj", "acl:relcl", "obl", "det"]
    for item in range(20):
        order = generator.permutation(12) + 1
        heads = {word: generator.choice(order[:rank]) if rank else 0 for rank, word in enumerate(order)}
        tags = generator.choice(["NN", "NNS", "VBZ", "WP", "IN", "AUX"], 12)
        entries = (f"w{word}/{tags[word - 1]}/{generator.choice(relations)}/{heads[word]}" for word in sorted(heads))
        tables.append(parsed(" ".join(entries), item=item))
    words = pd.concat(tables, ignore_index=True)
    models = [DLT(variants="all"), DependencyLength(), OpenNodes(structure="dependencies"), psylm.theories.ACTR()]
    values = psylm.score(words, models).drop(columns=words.columns)
    assert np.isfinite(values).all(axis=None) and (values >= 0).all(axis=None)
    heads = words.dep_head_position.astype(int)
    total = (heads - words.position)[heads > 0].abs().sum()
    assert values.dependency_length_dependencies.sum() == values.open_dependencies_dependencies.sum() == total


def test_context_and_row_order_change_nothing():
    words = parsed(DOUBLE)
    expected = psylm.score(words, DLT())
    pd.testing.assert_frame_equal(psylm.score(words[::-1], DLT(), context="He said that").sort_index(), expected)


@pytest.mark.parametrize("dropped", [0, 4, 10])
def test_a_sentence_that_lacks_a_row_gets_no_values(dropped):
    words = parsed(DOUBLE)
    with pytest.warns(psylm.PsylmWarning, match="lack rows"):
        scored = psylm.score(words.assign(text=" ".join(words.word)).drop(dropped), DLT())
    assert scored.integration.isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Dogs/NNS/nsubj/2 ran/VBD/root/1", "'Dogs' at position 1 .* on itself"),
        ("Dogs/NNS/nsubj/3 ran/VBD/root/0", "its head, 3, is not in the text"),
        ("Dogs/NNS/nsubj/2#2 ran/VBD/root/0", "its head, 2#2, is not in the text"),
        ("Dogs/NNS/nsubj/ran ran/VBD/root/0", "must be a position"),
        ("Dogs/NNS/nsubj/2 ran/verb/root/0", "position 2 .* Did you mean 'VERB'"),
        ("Dogs/NNS/subject/2 ran/VBD/root/0", "'subject' is no relation"),
        ("Dogs/NNS/nsubj/2 ran./VBD/root/0 Cats/NNS/nsubj/2 sat./VBD/root/0", "'Cats' .* positions in the text"),
        ("Dogs/NNS/nsubj/3 ran/VBD/root/0 -/PUNCT/punct/2", "or is punctuation"),
        ("Dogs/NNS//2 ran/VBD/root/0", "one value for each"),
        (" ".join(["go/VB/root/0", *["on/RB/advmod/1"] * 500]), "more than 500 tokens"),
    ],
    ids=range(10),
)
def test_bad_parses_are_refused(text, message):
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.score(parsed(text), DLT())


def test_a_table_without_a_parse_is_told_where_to_get_one():
    with pytest.raises(psylm.PsylmError, match=r"comes from psylm\.theories\.add_dependencies"):
        psylm.score("Dogs bark.", psylm.theories.DLT())
