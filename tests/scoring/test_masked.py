import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import psylm
from tests.scoring import tiny
from tests.scoring.tiny import assert_close

TEXTS = ["The keys to the souvenir, lost.", "the well-known key", "a", "the key"]


def masked(architecture="bert"):
    settings = {"hidden_dim": 48} if architecture == "distilbert" else {"intermediate_size": 48}
    return tiny.network(architecture, transformers.AutoModelForMaskedLM, **settings)


def plain_pll(network, words, text):
    """One pass for each token, with the rest of its word masked too."""
    encoding = words(text)
    ids, owners = encoding.input_ids, encoding.word_ids()
    values = np.zeros(len(text.split()))
    for place in range(1, len(ids) - 1):
        shown = [words.mask_token_id if i >= place and owners[i] == owners[place] else id_ for i, id_ in enumerate(ids)]
        log_p = network(torch.tensor([shown])).logits[0, place].log_softmax(-1)
        values[text.count(" ", 0, encoding.token_to_chars(place).end)] += log_p[ids[place]] / math.log(2)
    return values


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert"])
def test_pll_equals_the_plain_computation_and_is_not_called_surprisal(tmp_path, architecture):
    network, words = masked(architecture), tiny.tokenizer("wordpiece")
    tiny.save(tmp_path, network, words)
    scored = psylm.score(TEXTS, tmp_path)
    assert_close(scored.pll, np.concatenate([plain_pll(network, words, text) for text in TEXTS]))
    assert "surprisal" not in scored and scored.attrs["psylm"]["columns"]["pll"]["kind"] == "masked"
    with pytest.raises(psylm.PsylmError, match=r"does not give 'surprisal'.*pll"):
        psylm.score(TEXTS, tmp_path, measures="surprisal")
    assert np.isfinite(psylm.score(" ".join(TEXTS * 4), tmp_path).pll).all()  # longer than the model's positions


def test_a_chunk_is_masked_word_by_word():
    options = {"model": masked(), "tokenizer": tiny.tokenizer("wordpiece")}
    chunks = pd.DataFrame({"position": [1, 2], "word": ["The keys to", "the souvenir, lost."]})
    assert_close(
        psylm.score(chunks, **options).pll, np.add.reduceat(psylm.score(TEXTS[0], **options).pll.array, [0, 3])
    )


def test_a_chinese_word_is_masked_as_one():
    network, words = masked(), tiny.tokenizer("wordpiece")
    start, first, second, end = words("中文").input_ids
    rows = torch.tensor([[start, 3, 3, end], [start, first, 3, end]])
    log_p = network(rows).logits.log_softmax(-1)
    scored = psylm.score("中文", network, tokenizer=words, unit="nats")
    assert_close(scored.pll, log_p[0, 1, first] + log_p[1, 2, second])


def test_windows_keep_both_sides_of_a_word():
    network, words = masked(), tiny.tokenizer("wordpiece")
    letters = [*"abcdefghijklmnopqrst"]
    options = {"model": network, "tokenizer": words, "window": 10}
    scored, states = psylm.score(" ".join(letters), **options), psylm.activations(" ".join(letters), **options)
    for word, low in {0: 0, 3: 0, 10: 7, 11: 7, 19: 12}.items():
        window = " ".join(letters[low : low + 8])
        assert_close(scored.pll[word], plain_pll(network, words, window)[word - low])
        plain = network(torch.tensor([words(window).input_ids]), output_hidden_states=True).hidden_states
        assert_close(states.values[word], torch.cat(plain, -1)[0, word - low + 1], 1e-4)
    with pytest.raises(psylm.PsylmError, match="no state before"):
        psylm.activations("a", **options, when="before")


def test_unknown_characters_are_reported():
    with pytest.warns(psylm.PsylmWarning, match="does not know.*'🙂' at item 1, position 2"):
        psylm.score("café 🙂", masked(), tokenizer=tiny.tokenizer("wordpiece"))
