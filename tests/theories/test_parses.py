import pandas as pd
import pytest

import psylm
from psylm.stimuli.annotation import COLUMNS
from psylm.theories import ACTR, DLT, OpenNodes, add_dependencies, add_trees, read_trees
from psylm.theories.tokens import split_word
from tests.theories.parsed import conllu

RAN = conllu("Dogs/NNS/nsubj/2 ran/VBD/root/0 ././punct/2")
HOME = conllu("Dogs/NNS/nsubj/2 ran/VBD/root/0 home/RB/advmod/2")
CLITIC = conllu("``/``/punct/4 It/PRP/nsubj/4 's/VBZ/cop/4 late/JJ/root/0 --/:/punct/4 go/VB/parataxis/4")
OTHER = conllu("Dogs/NNS/obj/2 ran/VBD/root/0")


@pytest.fixture
def file(tmp_path):
    def write(text, name="parses.conllu"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("word", "tokens"),
    [
        ("can't", "ca n't"),
        ("cannot", "can not"),
        ("(dog’s),", "( dog 's ) ,"),
        ("dogs'", "dogs '"),
        ("$3,000.50.", "$ 3,000.50 ."),
        ("Mr.", "Mr."),
        ("U.S.,", "U.S. ,"),
        ("o'clock...", "o'clock ..."),
        ("shouldn't've", "should n't 've"),
        ("the cafe\u0301", "the café"),
    ],
)
def test_words_split_as_in_the_penn_treebank(word, tokens):
    assert split_word(word) == tuple(tokens.split())


def test_clitics_and_punctuation(file):
    words = add_dependencies("“It’s late — go!” Dogs ran.", file(RAN + CLITIC))
    assert words.dep_pos.tolist() == ["PRON VERB", "ADJ", "PUNCT", "VERB", "NOUN", "VERB"]
    assert words.dep_head_position.tolist() == ["2 2", "0", "0", "2", "6", "0"]
    assert psylm.score(words, DLT()).integration.tolist() == [1, 0, 0, 0, 1, 1]


def test_chunks_get_the_sums_of_their_words(file):
    chunks = pd.DataFrame({"position": [1, 2, 3], "word": ["It's late", "- go.", "Dogs ran"]})
    path = file(CLITIC + RAN)
    by_chunk, by_word = (psylm.score(add_dependencies(each, path), DLT()) for each in (chunks, " ".join(chunks.word)))
    assert by_chunk.dep_head_position.tolist() == ["1#3 1#3 0", "1#3", "3#2 0"]
    assert by_chunk.integration.tolist() == by_word.integration.groupby([0, 0, 1, 1, 2, 2]).sum().tolist()


def test_fused_words(file):
    text = conllu("Près/ADV/root/0 de/ADP/case/4 le/DET/det/4 lac/NOUN/obl/1")
    words = add_dependencies("Près du lac.", file(text.replace("2\tde", "2-3\tdu" + "\t_" * 8 + "\n2\tde")))
    assert words.dep_relation.tolist() == ["root", "case det", "obl"]


def test_a_sentence_is_not_taken_for_one_that_it_begins(file):
    words = add_dependencies(["Dogs ran home.", "Dogs ran."], file(RAN + HOME))
    assert words.dep_relation.tolist() == ["nsubj", "root", "advmod", "nsubj", "root"]


def test_two_parses_of_one_sentence_need_a_story_to_tell_them_apart(file):
    path = file(HOME + OTHER + RAN)
    assert add_dependencies("Dogs ran home. Dogs ran. Dogs ran.", path).dep_relation[[3, 5]].tolist() == [
        "obj",
        "nsubj",
    ]
    with pytest.raises(psylm.PsylmError, match=r"different parses, at parses.conllu, line 5 and .* line 8"):
        add_dependencies("Dogs ran.", path)
    with pytest.raises(psylm.PsylmError, match="different parses"):  # nothing says which text has which
        add_dependencies(["Dogs ran home. Dogs ran."] * 2, file(HOME + OTHER + HOME + RAN))


def test_words_that_differ_are_named_and_can_be_respelled_or_skipped(file):
    path, text = file(HOME + RAN), "Dogs run home. Dogs ran."
    with pytest.raises(psylm.PsylmError, match=r"'run' at item 1, position 2: .*parses.conllu, line 1\) has 'ran'"):
        add_dependencies(text, path)
    assert add_dependencies(text, path, spellings={"run": "ran"}).dep_pos.notna().all()
    with pytest.warns(psylm.PsylmWarning, match="cover 2 of 5 words"):
        words = add_dependencies(text, path, missing="skip")
    assert psylm.score(words, DLT()).integration.fillna(-1).tolist() == [-1, -1, -1, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conllu("Dogs/NNS/nsubj/2 ran/VBD/root/1"), "line 1: 'Dogs' depends, through others, on itself"),
        (conllu("Dogs/NNX/nsubj/2 ran/VBD/root/0"), r"NNX \('Dogs'; parses.conllu, line 1\)"),
        (conllu("Dogs/NNS/pobj/2 ran/VBD/root/0"), "line 1, at 'Dogs': 'pobj' is no relation"),
        ("", "holds no sentence"),
    ],
)
def test_bad_dependency_files(file, text, message):
    with pytest.raises(psylm.PsylmError, match=message):
        add_dependencies("Dogs ran.", file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (N a))\n(S (N a)\n", "line 2: this tree is never closed"),
        ("(ROOT (N a)\n\n(ROOT (N a))", "line 1: .* another begins, on line 3"),
        ("(S (N a))\n)", "line 2: this '\\)' closes nothing"),
        ("(S (N a))\nSentence 2", "line 2: 'Sentence' stands outside"),
        ("(S\n (N) (N a))", r"line 2: \(N\) holds nothing"),
        ("(S " * 300, "more than 200 brackets deep"),
        ("", "holds no tree"),
    ],
    ids=range(7),
)
def test_bad_trees(file, text, message):
    with pytest.raises(psylm.PsylmError, match=f"a.ptb.*{message}"):
        read_trees(file(text, "a.ptb"))


def test_trees_lose_punctuation_and_empty_elements(file):
    text = "( (S (NP-SBJ (PRP It)) (VP (VBZ 's) (-LRB- -LRB-) (JJ late) (NP (-NONE- *T*-1))) (: --)))"
    words = add_trees("It's (late) —", file(text, "a.mrg"))
    assert words.tree.tolist() == ["(ROOT (S (NP (PRP It)) (VP (VBZ 's)", "(JJ late))))", "_"]
    assert psylm.score(words, OpenNodes()).open_nodes.tolist() == [2, 3, 0]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_saved_parse_gives_the_same_values(file, tmp_path, ending):
    for text in ("Dogs ran. It's late, go.", "Dogs ran."):
        words = add_dependencies(text, file(RAN + CLITIC))
        psylm.write_table(words, tmp_path / f"{len(text)}.{ending}")
        times = [
            psylm.score(each, ACTR()).retrieval_time
            for each in (words, psylm.read_table(tmp_path / f"{len(text)}.{ending}"))
        ]
        assert times[0].equals(times[1])


def test_natural_stories_agrees_with_the_corpus_own_alignment(data_folder):
    folder, respelled = data_folder / "natural_stories", {"peaked": "peeked"}
    words = psylm.load_dataset("natural_stories").query("item <= 2")
    tags = {"WPD": "WDT", "VPZ": "VBZ", "UH-ADV": "UH", "NP": "NOUN"}
    words = add_dependencies(words, folder, spellings=respelled, tags=tags)
    assert words[list(COLUMNS)].notna().all(axis=None)
    roots = (folder / "stories-aligned.conllx").read_text(encoding="utf-8").split("\troot\t_\tTokenId=")[1:]
    expected = {tuple(map(int, root.split()[0].split(".")[:2])) for root in roots if root[:2] in ("1.", "2.")}
    found = words[words.dep_relation.str.contains("root")]
    assert set(zip(found.item.astype(int), found.position, strict=True)) == expected
    with pytest.raises(psylm.PsylmError, match=r"'peaked' at item 2, position 749: .* has 'peeked'"):
        add_trees(words, folder / "all-parses-aligned.txt.penn")
