"""`score` on tables and texts of every shape."""

import math
import os
import weakref

import numpy as np
import pandas as pd
import pytest
from tokenizers import Regex, normalizers

import psylm
from psylm.scoring import Model, load_model, passages
from psylm.tables.words import as_words
from tests.scoring import tiny
from tests.scoring.tiny import SENTENCES, assert_close

KEYS = "The keys to the cabinet are on the table."
ALL = ["surprisal", "probability", "rank", "entropy", "entropy_reduction", "state_change", "continuations", "tokens"]


def table(words, **columns):
    return pd.DataFrame({"position": range(1, len(words) + 1), "word": words, **columns})


def record(scored, column="surprisal"):
    return scored.attrs["psylm"]["columns"][column]


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
@pytest.mark.parametrize("start", [True, False])
def test_one_row_per_word_under_every_option(network, kind, start):
    """Split words, hyphens, quotes and characters of several tokens; one start token, even if the tokenizer adds it."""
    words = tiny.tokenizer(kind)
    for boundary, expected in tiny.plain_scores(network, words, SENTENCES, start).items():
        scored = psylm.score(SENTENCES, network, tokenizer=words, boundary=boundary, start_token=start)
        assert scored.word.tolist() == " ".join(SENTENCES).split()
        assert_close(scored.surprisal, expected)
        assert scored.surprisal.isna().equals((scored.position == 1) & (not start))
        assert (record(scored)["boundary"], record(scored)["start_token"]) == (boundary, start)


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
@pytest.mark.parametrize("text", ["café 中文 🙂", "a  b\nc\td", "x\u0301 👩‍👩‍👧 \u00a0x", "a </s> <s> b"])
def test_leading_scores_sum_to_the_texts(network, kind, text):
    words = tiny.tokenizer(kind)
    ids = [0, *words(text, add_special_tokens=False, split_special_tokens=True).input_ids]
    total = -tiny.plain_pass(network, ids)[0][range(len(ids) - 1), ids[1:]].sum()
    scored = psylm.score(text, network, tokenizer=words, boundary="leading", unit="nats", measures=ALL)
    assert_close(scored.surprisal.sum(), total)
    assert scored.tokens.sum() == len(ids) - 1 and record(scored)["unit"] == "nats"


@pytest.mark.parametrize(("configured", "has_start"), [(200, False), (1, True)])
def test_the_start_token_must_be_special_to_the_tokenizer(configured, has_start):
    words = type(tiny.tokenizer())(tokenizer_object=tiny.tokenizer().backend_tokenizer, eos_token="</s>")
    scored = psylm.score(KEYS, tiny.network(bos_token_id=configured), tokenizer=words)
    assert record(scored)["start_token"] == scored.surprisal.notna()[0] == has_start


def test_trailing_probabilities_of_all_words_sum_to_one():
    """In a language whose words are a, aa, aaa and so on, they are 1/2, 1/4, 1/8, first in a text or not."""
    network, words = tiny.network(tie_word_embeddings=False), tiny.tokenizer()
    network.transformer.ln_f.weight.zero_()
    network.transformer.ln_f.bias.fill_(1)
    network.lm_head.weight.zero_()
    network.lm_head.weight[words.convert_tokens_to_ids(["a", "Ġa"])] = 1  # each has probability 1/2 everywhere
    texts = ["a " + "a" * length for length in range(1, 21)]
    scored = psylm.score(texts, network, tokenizer=words, measures="probability")
    assert_close(scored.probability[scored.position == 2], 0.5 ** np.arange(1, 21), 1e-6)
    assert_close(scored.probability[scored.position == 1], 0.5, 1e-6)


def test_all_measures_come_from_the_plain_distribution(network, folder, monkeypatch):
    monkeypatch.setattr("psylm.scoring.heads.CPU_SLICE", 100)
    words = tiny.tokenizer()
    pieces = tiny.word_tokens(words, SENTENCES[6])
    log_p, states = tiny.plain_pass(network, [0, *(id_ for piece in pieces for id_ in piece)])
    after = np.cumsum([len(piece) for piece in pieces])
    before = np.append(0, after[:-1])
    entropy = -(np.exp(log_p) * log_p).sum(1) / math.log(2)

    scored = psylm.score(SENTENCES[6], network, tokenizer=words, measures=ALL, top=2)
    assert_close(-np.log2(scored.probability), scored.surprisal)
    assert_close(scored.entropy, entropy[before])
    assert_close(scored.entropy_reduction, entropy[before] - entropy[after])
    assert_close(scored.state_change, np.linalg.norm(states[-1][after] - states[-1][before], axis=1))
    own = log_p[before, [piece[0] for piece in pieces]]
    assert scored["rank"].tolist() == ((log_p[before] > own[:, None]).sum(1) + 1).tolist()
    assert_close(scored.probability_continuation_2, np.exp(np.sort(log_p[before])[:, -2]), 1e-5)
    best = [words.decode([id_]) for id_ in log_p[before].argmax(1)]
    assert scored.continuation_1.tolist() == [token.strip() or token for token in best]

    bare = psylm.score(["a", SENTENCES[6]], folder, measures=ALL, start_token=False).set_index("position")
    assert bare.loc[1].drop(columns=["item", "word", "word_id", "tokens"]).isna().all(axis=None)
    assert bare.drop(1).notna().all(axis=None)


def test_shuffled_trials_score_each_text_once_and_keep_their_shape(folder):
    words = as_words(SENTENCES).assign(condition="x")
    trials = pd.concat([words.assign(subject=subject) for subject in "abc"]).sample(frac=0.9, random_state=1)
    trials = pd.concat([trials, words.assign(subject="d")]).assign(note="kept")
    original, calls = trials.copy(), []

    class Counting(Model):
        def predict(self, texts, options):
            calls.extend(text.string for text in texts)
            return load_model(folder).predict(texts, options)

    scored = psylm.score(trials, Counting(), lags=2)
    pd.testing.assert_frame_equal(trials, original)
    pd.testing.assert_frame_equal(scored[trials.columns], trials)
    assert sorted(calls) == sorted(SENTENCES)
    alone = psylm.score(words, folder)
    for lag, column in enumerate(["surprisal", "surprisal_lag1", "surprisal_lag2"]):
        assert_close(scored[column], alone.groupby("item").surprisal.shift(lag)[trials.index])


def test_results_do_not_depend_on_how_texts_are_grouped(folder, monkeypatch):
    whole = psylm.score(SENTENCES, folder, measures=ALL[:-2], cache=False)
    monkeypatch.setattr(passages, "TEXTS_AT_ONCE", 3)
    pd.testing.assert_frame_equal(psylm.score(SENTENCES, folder, measures=ALL[:-2], cache=False), whole, atol=1e-4)


def test_variants_stop_scoring_unless_excluded(folder):
    trials = pd.concat([as_words([KEYS, "a dog"]).assign(subject=1), as_words([KEYS, "a cat"]).assign(subject=2)])
    with pytest.raises(psylm.PsylmError, match=r"'dog' \(subject 1\) or 'cat' \(subject 2\)"):
        psylm.score(trials, folder)
    with pytest.warns(psylm.PsylmWarning, match="left out"):
        scored = psylm.score(trials, folder, variants="exclude")
    assert scored.surprisal.isna().equals(scored.item == 2)


@pytest.mark.parametrize("boundary", ["leading", "trailing"])
def test_a_word_scores_the_same_through_every_entry_point(folder, boundary):
    def surprisal(words, **options):
        return psylm.score(words, folder, boundary=boundary, **options).surprisal.to_numpy()

    whole = surprisal(KEYS)
    chunks = table(["The keys", " to the cabinet ", "are on the table."])
    assert_close(surprisal(chunks), np.add.reduceat(whole, [0, 2, 5]))
    assert_close(surprisal(table([KEYS])), whole.sum())
    assert_close(surprisal("are on the table.", context="The keys to the cabinet"), whole[5:])
    assert_close(surprisal(table(["to", "the"], before="The keys"), context="before"), whole[2:4])
    partial = table(KEYS.split(), text=KEYS).iloc[[6, 2]]
    assert_close(surprisal(partial), whole[[6, 2]])
    assert_close(psylm.score(partial, folder, boundary=boundary, lags=1).surprisal_lag1, whole[[5, 1]])


def test_punctuation_in_its_own_row_is_scored_as_displayed(folder):
    rows = table(["on", "the", "table", "."])
    scored = psylm.score(rows.assign(text="on the table."), folder).surprisal
    assert_close([*scored[:2], scored[2:].sum()], psylm.score("on the table.", folder).surprisal)
    with pytest.warns(psylm.PsylmWarning, match=r"column 'text'.*position 4"):
        assert_close(psylm.score(rows, folder).surprisal, psylm.score("on the table .", folder).surprisal)


def test_decomposed_accents_are_pointed_out(folder):
    with pytest.warns(psylm.PsylmWarning, match=r"NFC.*position 2"):
        psylm.score("a cafe\u0301 café", folder)


def test_unspaced_text_gets_no_spaces_and_no_correction(network, folder):
    words = ["我", "喜欢", "北京。"]
    pieces = [tiny.tokenizer()(word).input_ids for word in words]
    expected = tiny.plain_surprisals(network, tiny.tokenizer(), pieces)["leading"]
    assert_close(psylm.score(table(words), folder).surprisal, expected)
    assert_close(psylm.score("".join(words), folder).surprisal, expected.sum())


def test_a_token_across_two_words_is_reported_and_never_scored_zero(folder):
    for _ in range(2):  # from the cache too
        with pytest.warns(psylm.PsylmWarning, match="runs across.*'cabin' at position 2"):
            scored = psylm.score(table(["the", "cabin", "et", "is"], text="the cabinet is"), folder)
    whole = psylm.score("the cabinet is", folder, boundary="leading").surprisal
    with pytest.warns(psylm.PsylmWarning):
        leading = psylm.score(scored.drop(columns="surprisal"), folder, boundary="leading").surprisal
    assert_close(leading, [whole[0], whole[1], np.nan, whole[2]])
    assert_close(scored.surprisal.dropna(), psylm.score("the cabinet is", folder).surprisal)


@pytest.mark.parametrize("start", [True, False])
def test_long_texts_get_windows_with_a_minimum_context(network, folder, start):
    """Each word's score must be that of some context of the stated length: this finds which."""
    words, text = tiny.tokenizer(), " ".join(SENTENCES[:4] * 2)
    pieces = tiny.word_tokens(words, text)
    scored = psylm.score(text, folder, window=20, min_context=8, start_token=start)
    assert (record(scored)["window"], record(scored)["min_context"]) == (20, 8)
    edges = np.cumsum([0, *map(len, pieces)])
    matched = np.zeros(len(pieces), dtype=bool)
    for origin in range(len(pieces)):
        stop = np.searchsorted(edges, edges[origin] + 20 - start, side="right") - 1
        plain = tiny.plain_surprisals(network, words, pieces[origin:stop], start)["trailing"]
        enough = (edges[origin:stop] - edges[origin] >= 8) | (origin == 0)
        matched[origin:stop] |= enough & np.isclose(plain, scored.surprisal[origin:stop], 0, 0.001, equal_nan=True)
    assert matched.all()


def test_a_story_longer_than_the_model_can_see(folder):
    story = " ".join(SENTENCES * 20)
    scored = psylm.score(story, folder)
    assert len(scored) > 1100 and (scored.surprisal > 0).all() and record(scored)["min_context"] == 64


@pytest.mark.parametrize("seen", [0, 1, 3])
def test_limited_context(network, folder, seen):
    pieces = tiny.word_tokens(tiny.tokenizer(), KEYS)
    cuts = [pieces[max(word - seen, 0) : word + 1] for word in range(len(pieces))]
    expected = [tiny.plain_surprisals(network, tiny.tokenizer(), cut)["trailing"][-1] for cut in cuts]
    assert_close(psylm.score(KEYS, folder, max_context=seen).surprisal, expected)


class Depth(Model):
    """A theory that needs a parse, restarts at each sentence and gives no surprisal."""

    reads = ("head",)

    def predict(self, texts, options):
        for text in texts:
            places = [place for part in text.sentences() for place in range(1, part.stop - part.start + 1)]
            yield {"distance": np.abs(np.array(text.columns["head"]) - places), "status": ["ok"] * len(places)}


def test_several_models_and_a_users_own(folder):
    words = table(["a", "dog", "ran", "cats", "sat"], sentence=[1, 1, 1, 2, 2], head=[2, 3, 3, 2, 2]).iloc[::-1]
    scored = psylm.score(words, [folder, Depth()], lags=1, device="cpu")
    assert scored.distance_Depth.tolist() == [0, 1, 0, 1, 1]
    assert_close(scored.distance_Depth_lag1, [1, 0, 1, 1, np.nan])
    assert record(scored, "surprisal_tiny_gpt2_lag1").items() >= {"model": "tiny-gpt2", "lag": 1}.items()
    assert "surprisal_b" in psylm.score(words, {"a": folder, "b": folder})
    assert "surprisal_again" in psylm.score(psylm.score(words, folder), folder, name="again")


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([{"x": [1]}, {"x": [1, 2, 3]}], "one 'x' for each of the 2 words"),
        ([{"x": [1, 2]}], "dict of columns for each text"),
        ([{"x": [1, 2]}] * 3, "more often"),
        ([{"x": [1, 2]}, {"y": [1, 2]}], "other columns"),
        ([{"surprisal": [1, 2]}] * 2, "log_probability"),
    ],
)
def test_a_users_model_cannot_shift_or_mislabel_values(predictions, message):
    model = type("Faulty", (Model,), {"predict": lambda *_: predictions})()
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.score(["a b", "c d"], model)


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (table(["a", " ", "b"]), {}, "position 2 is empty"),
        (table(["a", None]), {}, "position 2 is empty"),
        (table(["a", "b", "c"]).drop(1), {}, "lacks position 2"),
        (table(["a", "b", "c"], text="a x c"), {}, "'b' at position 2 does not fit.*'x'"),
        (table(["a", "b", "c"], text="a b"), {}, "ends sooner"),
        (table(["the", "x", "is"], text="there is").drop(1), {}, "'the' at position 1 does not fit"),
        (table(["a", "b"], before=["x", "y"]), {"context": "before"}, "changes within"),
        (table(["a"], preamble="x"), {"context": "preambel"}, "Did you mean 'preamble'"),
        (table(["a"], surprisal=1.0), {}, "already has surprisal. Pass name="),
        (table(["a"]).drop(columns="position"), {}, "needs a column 'position'"),
        ([], {}, "no words"),
        (3, {}, "needs a word table"),
        ("a \ud83d", {}, "not valid Unicode"),
        ("a", {"unit": "bit"}, "unit must be"),
        ("a", {"boundary": "left"}, "boundary must be"),
        ("a", {"measures": ["entropie"]}, "measures must be"),
        ("a", {"lags": -1}, "lags must be"),
        ("a", {"window": 129}, "at most 128"),
        ("a", {"window": 8, "min_context": 7}, "less than 7"),
        ("a", {"start_tokens": False}, "Did you mean 'start_token'"),
        ("a", {"revision": "step1"}, "does not apply to a folder"),
        ("a", {"device": "gpu", "cache": False}, "device 'gpu' cannot be used"),
        ("a " + "🙂" * 40, {}, "Word 2 of a text has 161 tokens"),
    ],
)
def test_bad_input_is_explained(folder, words, options, message):
    with pytest.raises(psylm.PsylmError, match=message):
        psylm.score(words, folder, **options)


def test_a_limit_that_a_model_would_ignore_is_refused():
    with pytest.raises(psylm.PsylmError, match="Depth cannot apply max_context"):
        psylm.score(table(["a"], head=1), Depth(), max_context=2)


def test_offsets_that_do_not_cover_the_text_are_refused(network):
    words = type(tiny.tokenizer())(tokenizer_object=tiny.tokenizer().backend_tokenizer, **tiny.SPECIALS)
    words.backend_tokenizer.normalizer = normalizers.Replace(Regex("[é\u200b]"), "")
    with pytest.raises(psylm.PsylmError, match="do not cover 'a café b' at character 6"):
        psylm.score(["a b", "a café b"], network, tokenizer=words)
    with pytest.raises(psylm.PsylmError, match="no token for word 1"):
        psylm.score("\u200b b", network, tokenizer=words)


def test_only_the_texts_in_hand_are_held(monkeypatch):
    class Counted(passages.Text):
        alive, __hash__ = weakref.WeakSet(), object.__hash__

    class Lengths(Model):
        def predict(self, texts, options):
            Counted.alive.update(texts)
            for text in texts:
                yield {"letters": [len(word) for word in text.words], "held": [len(Counted.alive)] * len(text.words)}

    monkeypatch.setattr(passages, "TEXTS_AT_ONCE", 4)
    monkeypatch.setattr(passages, "Text", Counted)
    texts = [f"{'o' * (number % 7 + 1)} {number}" for number in range(30)]
    scored = psylm.score(texts, Lengths())
    pd.testing.assert_frame_equal(scored.drop(columns=["letters", "held"]), as_words(texts))
    assert scored.letters.tolist() == scored.word.str.len().tolist()
    assert scored.held.max() <= 8


def test_models_on_workers_give_the_same_table_and_cautions():
    class Cautious(Model):
        def predict(self, texts, options):
            return ({"pid": [os.getpid()] * 2, "caution": ["", "Odd."]} for _ in texts)

    corpus = ["Dogs bark.", "Dogs run.", "Cats run."]
    models = {"one": psylm.train_ngram(corpus, order=1), "two": psylm.train_ngram(corpus, order=2), "own": Cautious()}
    with pytest.warns(psylm.PsylmWarning, match="Odd.*'bark.' at item 1"):
        alone = psylm.score(corpus, models, lags=1)
    with pytest.warns(psylm.PsylmWarning, match="Odd.*'bark.' at item 1"):
        shared = psylm.score(corpus, models, lags=1, n_jobs=2)
    assert os.getpid() == alone.pid_own[0] != shared.pid_own[0]
    pd.testing.assert_frame_equal(*(table.drop(columns=["pid_own", "pid_own_lag1"]) for table in (shared, alone)))
    assert shared.attrs == alone.attrs
