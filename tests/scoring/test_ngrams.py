import gzip
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import psylm
from psylm.scoring import train_ngram
from psylm.scoring.vocabulary import Vocabulary
from tests.scoring.tiny import assert_close

ARPA = """Written by hand.

\\data\\
ngram 1=6
ngram 2=3
ngram 3=1

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.7\tdogs\t-0.3
-0.9\tbark\t-0.2
-1.1\t.

\\2-grams:
-0.4\t<s> dogs\t-0.1
-0.6\tdogs bark\t-0.05
-0.25\tbark .

\\3-grams:
-0.15\t<s> dogs bark

\\end\\
"""


def kneser_ney(sentences, order):
    """Chen and Goodman's recursion, written out with dictionaries."""
    padded = [("<s>", *sentence.split(), "</s>") for sentence in sentences]
    raw = Counter(each[i : i + n] for each in padded for n in range(1, order + 1) for i in range(len(each) - n + 1))
    continued = Counter(gram[1:] for gram in raw)
    counts = {gram: n if len(gram) == order or gram[0] == "<s>" else continued[gram] for gram, n in raw.items()}
    del counts["<s>",]
    types = sum(len(gram) == 1 for gram in counts) + 1

    def probability(word, context):
        lower = probability(word, context[1:]) if context else 1 / types
        n = Counter(count for gram, count in counts.items() if len(gram) == len(context) + 1)
        discounts = [0, 0.5, 1, 1.5]
        if all(n[k] for k in range(1, 5)):
            estimates = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in range(1, 4)]
            discounts = [0, *estimates] if min(estimates) > 0 else discounts
        after = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == context}
        if not after:
            return lower
        freed, own = sum(discounts[min(count, 3)] for count in after.values()), after.get(word, 0)
        return (own - discounts[min(own, 3)] + freed * lower) / sum(after.values())

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_training_equals_the_recursion_and_sums_to_one(order):
    random = np.random.default_rng(order)
    corpus = [" ".join(f"w{n}" for n in np.minimum(random.zipf(1.5, random.integers(1, 9)), 40)) for _ in range(120)]
    model, probability = train_ngram(corpus[:100], order=order), kneser_ney(corpus[:100], order)
    expected = [
        probability(word, ("<s>", *text.split()[:place])[max(place + 2 - order, 0) :])
        for text in corpus[100:]
        for place, word in enumerate(text.split())
    ]
    assert_close(psylm.score(corpus[100:], model).surprisal, -np.log2(expected), 1e-9)

    rivals = [*{word for text in corpus[:100] for word in text.split()}, "unheard"]
    scored = psylm.score(rivals, model, context="w1 w2", measures="probability")
    ends = probability("</s>", ("<s>", "w1", "w2")[max(4 - order, 0) :])
    assert_close(scored.probability.sum() + ends, 1, 1e-9)
    assert scored.word[scored.unknown].tolist() == ["unheard"]


def test_a_corpus_may_be_a_file_a_list_or_a_table(tmp_path):
    lines = ["Dogs don't bark. Cats run.", "Dogs run."]
    (tmp_path / "corpus.txt").write_bytes("\ufeff<s> Dogs do n't bark . </s>\r\n\r\nCats run .\r\nDogs run .".encode())
    corpora = [lines, tmp_path / "corpus.txt", psylm.add_lexical(lines)]
    first, *others = (psylm.score("Cats don’t run.", train_ngram(corpus)) for corpus in corpora)
    for other in others:
        pd.testing.assert_frame_equal(first, other)
    assert not first.unknown.any()
    rare = psylm.score("DOGS bark", train_ngram(lines, order=9, min_count=2, lowercase=True))
    assert rare.unknown.tolist() == [False, True]
    with pytest.raises(psylm.PsylmError, match="no words"):
        train_ngram([" "])


@pytest.mark.parametrize("name", ["hand.arpa", "hand.lm.gz"])
def test_arpa_backs_off_as_worked_by_hand(tmp_path, name):
    data = ARPA.replace("\n", "\r\n").encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    scored = psylm.score("Dogs bark. Dogs cats bark", tmp_path / name, unit="nats")
    assert_close(scored.surprisal / math.log(10), [0.4, 0.15 + 0.05 + 0.25, 0.4, 0.1 + 0.3 + 2, 0.9], 1e-9)
    assert scored.unknown.tolist() == [False, False, False, True, False]
    bare = psylm.score("dogs bark", tmp_path / name, unit="nats", start_token=False)
    assert_close(bare.surprisal / math.log(10), [np.nan, 0.6], 1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "not a whole ARPA file"),
        ("-0.25\tbark .\n", "", "declares 3 2-grams but has 2"),
        ("-0.6\t", "-0,6\t", "line 18: .* must be a number"),
        ("bark .", "bark loudly", "line 19"),
        ("bark .", "dogs bark", "listed twice"),
        ("<s> dogs bark", "dogs dogs bark", "context that is not listed"),
        ("-1.1", "1.1", "0 or less"),
        ("<unk>", "other", "knows neither 'cats'"),
    ],
)
def test_faulty_arpa_files_are_explained(tmp_path, old, new, message):
    (tmp_path / "hand.arpa").write_text(ARPA.replace(old, new))
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.score("cats", tmp_path / "hand.arpa")


@pytest.mark.parametrize(
    ("known", "word", "tokens"),
    [
        ("The dog 's .", "dog's.", "dog 's ."),
        ("The don't ,", "don’t,", "don't ,"),
        ("The didn 't", "didn't", "didn 't"),
        ("The l' amico .", "l'amico", "l' amico"),
        ("DOG CAT", "Dog,", "DOG"),
        ("The dog .", "Dog", "<unk>"),
        ("The dog .", "<eos>", "<unk>"),
    ],
)
def test_words_follow_the_vocabularys_habits(known, word, tokens):
    vocabulary = Vocabulary(["<unk>", "<eos>", *known.split()], ["<eos>"])
    ids = vocabulary.tokenize([psylm.scoring.Text([word], word)]).ids
    assert [vocabulary.spell(id_) for id_ in ids] == tokens.split()
