import gzip

import pandas as pd
import pytest

import psylm
from psylm import PsylmError
from psylm.stimuli.nonce import nonce_sentences
from psylm.stimuli.treebanks import read_treebank

NOUNS, VERBS = ["dog", "cat", "owl", "elk", "walk"], ["sing", "bark", "eat", "act", "walk"]


def conllu(*rows):
    """A sentence from rows of "form lemma pos features head"."""
    lines = []
    for number, row in enumerate(rows, 1):
        form, lemma, pos, features, head = row.split()
        glued = "SpaceAfter=No" if number == len(rows) - 1 else "_"
        lines.append("\t".join([str(number), form, lemma, pos, "_", features, head, "dep", "_", glued]))
    return "\n".join(lines) + "\n\n"


@pytest.fixture
def treebank(tmp_path):
    """ "The dog near the cats sings." in both numbers. The two nouns agree only by chance."""
    text = ""
    for place, (noun, verb) in enumerate(zip(NOUNS, VERBS, strict=True)):
        for number, s, verb_s in (("Sing", "", "s"), ("Plur", "s", "")):
            other = NOUNS[place - 1]
            text += f"# sent_id = {noun}{s}\n" + conllu(
                "The the DET _ 2",
                f"{noun}{s} {noun} NOUN Number={number} 6",
                "near near ADP _ 5",
                "the the DET _ 5",
                f"{other}s {other} NOUN Number=Plur 2",
                f"{verb}{verb_s} {verb} VERB Number={number}|Person=3 0",
                ". . PUNCT _ 6",
            )
    (tmp_path / "toy.conllu.gz").write_bytes(gzip.compress((text * 2).encode()))
    return tmp_path


def texts(words, experiment, condition="grammatical"):
    own = words[(words.experiment == experiment) & (words.condition == condition)]
    return own.groupby("item").word.agg(list).tolist()


def test_originals(treebank):
    words = nonce_sentences(treebank, variants=0, min_between=2)
    assert set(words.construction) == {"NOUN NOUN VERB"} and words.item.max() == 10
    first = words.query("item == 1 and condition == 'ungrammatical'")
    assert " ".join(first.word) == "The dog near the walks sing."
    assert first.region.tolist() == ["before", "cue", "between", "between", "between", "target"]
    assert first.iloc[0][["source", "number", "attractors"]].tolist() == ["dog", "singular", 1]


def test_substitutes_keep_the_grammar(treebank):
    words = nonce_sentences(treebank, variants=3)
    originals = [text for text in texts(words, "original") for _ in range(3)]
    for old, new, wrong in zip(originals, texts(words, "nonce"), texts(words, "nonce", "ungrammatical"), strict=True):
        for before, after in zip(old, new, strict=True):
            assert (before == after) == (before in ("The", "near", "the"))
            assert (before[0] in "aeiou") == (after[0] in "aeiou") and not after.startswith("walk")
            assert before.rstrip(".").endswith("s") == after.rstrip(".").endswith("s")
        assert new[:-1] == wrong[:-1] and new[-1].replace("s.", ".") == wrong[-1].replace("s.", ".") and new != wrong
    pd.testing.assert_frame_equal(words, nonce_sentences(treebank, variants=3))
    assert not words.equals(nonce_sentences(treebank, variants=3, seed=1))


def test_a_vocabulary_limits_sentences_and_substitutes(treebank):
    known = {"near", "the", "dog", "dogs", "cat", "cats", "walks", "sing", "sings", "bark", "barks"}
    words = nonce_sentences(treebank, vocabulary=known)
    assert set(words.source) == {"dog", "dogs", "cat", "cats"}
    assert set(words.word.str.rstrip(".").str.lower()) <= known


def test_a_treebank_too_small_says_what_it_can_give(treebank):
    with pytest.raises(PsylmError, match="min_cases=10 gives 10"):
        nonce_sentences(treebank, min_cases=11)


def test_fused_words_keep_their_spelling(tmp_path):
    rows = conllu("Près près ADV _ 0", "de de ADP _ 4", "le le DET _ 4", "lac lac NOUN _ 1", ". . PUNCT _ 1")
    extra = "2-3\tdu" + "\t_" * 8 + "\n2\tde"
    (tmp_path / "fr.conllu").write_text(rows.replace("2\tde", extra), encoding="utf-8")
    [sentence] = read_treebank(tmp_path / "fr.conllu")
    assert [word for word, _ in sentence.displayed([token.form for token in sentence.tokens])] == ["Près", "du", "lac."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conllu("Go go VERB _ 0"), "no usable case"),
        (conllu("Go go VERB _ 0") + "Just some text.\n", "line 3: this sentence is not in CoNLL-U"),
        (conllu("Go go VERB _ 7"), "line 1: .* a head in the sentence"),
        ("1\tGo\tgo\n", "fewer than ten columns"),
    ],
)
def test_bad_treebanks(tmp_path, text, message):
    (tmp_path / "bad.conllu").write_text(text)
    with pytest.raises(PsylmError, match=message):
        nonce_sentences(tmp_path / "bad.conllu")


def test_english_yields_the_published_constructions(data_folder):
    words = nonce_sentences([data_folder / "ud_ewt", data_folder / "gum"])
    counts = words.query("experiment == 'original'").groupby("construction").item.nunique()
    assert counts.nlargest(2).index.tolist() == ["NOUN VERB VERB", "VERB NOUN CCONJ VERB"]
    assert not words.query("region == 'cue'").word.str.fullmatch("originated|claimed").any()
    assert set(psylm.check(words).problems.check) <= {"ending", "matching"}
