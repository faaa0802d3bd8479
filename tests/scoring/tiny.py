"""Tiny tokenizers and random models, and the plain computation that scores are checked against."""

import functools
import itertools
import json
import math

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SENTENCES = [
    "The keys to the cabinet are on the table.",
    "The keys to the cabinet is on the table.",
    "The keys to the cabinet",
    "The key to the cabinets is lost.",
    'She knew a well-known "fact" about None of them.',
    "Er symbolisierte café 中文 🙂 und हिन्दी भाषा.",
    "The reporter who attacked the senator admitted the error after a long and very heated debate.",
    "a",
]
SPECIALS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
SIZES = {
    "vocab_size": 420,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}


@functools.cache
def tokenizer(kind="bytes"):
    """One of the three families: GPT-2's "bytes", SentencePiece's "pieces", or BERT's "wordpiece"."""
    specials = dict(SPECIALS)
    if kind == "bytes":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        backend.post_processor = processors.ByteLevel(trim_offsets=True)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=340, special_tokens=[*specials.values()], initial_alphabet=alphabet)
        backend.train_from_iterator(SENTENCES[:5], trainer)
    elif kind == "pieces":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
        backend.train_from_iterator(SENTENCES[:5], trainers.BpeTrainer(vocab_size=90))
        learnt = json.loads(backend.to_str())["model"]
        names = [*specials.values(), *(f"<0x{byte:02X}>" for byte in range(256)), *learnt["vocab"]]
        merges = [tuple(pair) for pair in learnt["merges"]]
        backend.model = models.BPE(dict(zip(names, itertools.count())), merges, byte_fallback=True, unk_token="<unk>")
        backend.decoder = decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        )
        backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    else:
        specials |= {"mask_token": "<mask>"}
        letters = [*"abcdefghijklmnopqrstuvwxyz"]
        names = [*specials.values(), *letters, *(f"##{letter}" for letter in letters), *'.,-"中文', "the", "key", "to"]
        backend = Tokenizer(models.WordPiece(dict(zip(names, itertools.count())), unk_token="<unk>"))
        backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
        backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials)


def network(architecture="gpt2", loader=transformers.AutoModelForCausalLM, seed=0, **settings):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(architecture, **(SIZES | settings))
    model = loader.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at zero, which would hide one that is left out
            torch.nn.init.normal_(parameter, std=0.1)
    return model.requires_grad_(False)


def save(folder, model, words):
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def word_tokens(words, text):
    """Each word's tokens, by tokenising ever longer prefixes. It uses no offsets."""
    parts = text.split()
    prefixes = [words(" ".join(parts[:n]), add_special_tokens=False).input_ids for n in range(1, len(parts) + 1)]
    return [longer[len(shorter) :] for shorter, longer in itertools.pairwise([[], *prefixes])]


@functools.cache
def boundary_ids(words):
    """Tokens that start with whitespace, or end the text."""
    names = words.convert_ids_to_tokens(list(range(len(words))))
    if any(name.startswith("▁") for name in names) and "<0x20>" in names:
        spaces = {f"<0x{byte:02X}>" for byte in range(128) if chr(byte).isspace()}
        return [id_ for id_, name in enumerate(names) if name[0] == "▁" or name in spaces] + [words.eos_token_id]
    spellings = words.batch_decode([[id_] for id_ in range(len(words))], clean_up_tokenization_spaces=False)
    return [id_ for id_, spelling in enumerate(spellings) if spelling[:1].isspace()] + [words.eos_token_id]


def plain_pass(model, ids):
    """The log probabilities after each token, and the hidden states, from one unbatched pass."""
    with torch.inference_mode():
        result = model(torch.tensor([ids]), output_hidden_states=True, use_cache=False)
    return result.logits[0].double().log_softmax(-1).numpy(), [layer[0].numpy() for layer in result.hidden_states]


def plain_surprisals(model, words, pieces, start=True):
    """Leading and trailing surprisal in bits, for words given as lists of tokens."""
    ids = [words.bos_token_id] * start + [id_ for piece in pieces for id_ in piece]
    log_p, boundaries = plain_pass(model, ids)[0], boundary_ids(words)
    space = np.exp(log_p[:, boundaries]).sum(1)
    rows, first = [], int(start)
    for piece in pieces:
        stop = first + len(piece)
        leading = -sum(log_p[place - 1, ids[place]] for place in range(first, stop)) if first else math.nan
        before = space[first - 1] if piece[0] in boundaries else 1 - space[first - 1]
        rows.append((leading, leading - math.log(space[stop - 1]) + math.log(before)))
        first = stop
    return dict(zip(("leading", "trailing"), np.array(rows).T / math.log(2), strict=True))


def plain_scores(model, words, texts, start=True):
    scores = [plain_surprisals(model, words, word_tokens(words, text), start) for text in texts]
    return {boundary: np.concatenate([each[boundary] for each in scores]) for boundary in scores[0]}


def assert_close(actual, expected, bits=0.001):
    np.testing.assert_allclose(np.asarray(actual, dtype=float), np.asarray(expected, dtype=float), rtol=0, atol=bits)
