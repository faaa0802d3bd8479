"""Masked models, by pseudo-log-likelihood with within-word left-to-right masking (Kauf & Ivanova 2023)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from psylm.errors import PsylmError
from psylm.scoring.alignment import Tokens, offsets, ranges, sums
from psylm.scoring.causal import BATCHES_TO_A_TREE, checked_window, pool, store
from psylm.scoring.networks import Network
from psylm.scoring.passages import UNSPACED
from psylm.scoring.protocol import Model, Options, Prediction, States, Text
from psylm.scoring.subwords import Subwords


class MaskedModel(Model):
    """Gives `pll`. Each token sees both sides of the text, but not the rest of its word, so this is no surprisal."""

    def __init__(self, network: Network, tokenizer: Subwords) -> None:
        if tokenizer.mask is None:
            raise PsylmError("This masked model's tokenizer has no mask token. Use the model's own tokenizer.")
        self.network, self.tokenizer = network, tokenizer

    def describe(self, options: Options) -> dict[str, Any]:
        dtype = str(self.network.dtype).removeprefix("torch.")
        return {
            "kind": "masked",
            "masking": "within-word left-to-right",
            "dtype": dtype,
            "window": self._window(options),
        }

    def predict(self, texts: Sequence[Text], options: Options) -> Iterator[Prediction]:
        for group in _groups(texts, BATCHES_TO_A_TREE * self.network.batch_size // 32):
            tokens, encodings = self.tokenizer.encode(group)
            values = self._log_probabilities(tokens, _word_stops(group, tokens, encodings), options)
            columns = {"pll": sums(values, tokens.starts, tokens.stops)}
            if "tokens" in options.measures:
                columns["tokens"] = tokens.stops - tokens.starts
            yield from tokens.by_text(columns)

    def activate(self, texts: Sequence[Text], options: Options) -> Iterator[States]:
        if options.when == "before":
            raise PsylmError("A masked model sees the whole text at once, so it has no state before a word.")
        layers = options.chosen_layers(self.network.layers)
        for group in _groups(texts, 2 * self.network.batch_size):
            tokens = self.tokenizer.tokenize(group)
            spans = np.arange(len(tokens.ids)), tokens.starts, tokens.stops
            states = self._states(tokens, layers, options)
            yield {layer: pool(values, *spans, options.pooling) for layer, values in states.items()}

    def _log_probabilities(self, tokens: Tokens, word_stops: np.ndarray, options: Options) -> np.ndarray:
        lows, lengths = self._windows(tokens, options)
        order = np.argsort(lengths, kind="stable")
        values = np.empty(len(order))

        def step(first: int, size: int) -> int:
            chosen = _equally_long(order, lengths, first, size)
            places = lows[chosen, None] + np.arange(lengths[chosen[0]])
            hidden = (chosen[:, None] <= places) & (places < word_stops[chosen, None])
            outputs = self.network.run(self._framed(np.where(hidden, self.tokenizer.mask, tokens.ids[places])))[0]
            rows = np.arange(len(chosen))
            at_mask = outputs[rows, chosen - lows[chosen] + len(self.tokenizer.prefix)]
            values[chosen] = self.network.head.measure(at_mask, rows, tokens.ids[chosen])[0]["log_probability"]
            return first + len(chosen)

        self.network.in_batches(len(order), step)
        return values

    def _states(self, tokens: Tokens, layers: list[int], options: Options) -> dict[int, np.ndarray]:
        """Each token's states in the unmasked text."""
        lows, lengths = self._windows(tokens, options)
        lows, firsts = np.unique(lows, return_index=True)  # a window serves a run of tokens
        lengths, stops = lengths[firsts], np.append(firsts[1:], len(tokens.ids))
        order = np.argsort(lengths, kind="stable")
        states: dict[int, np.ndarray] = {}

        def step(first: int, size: int) -> int:
            chosen = _equally_long(order, lengths, first, size)
            ids = tokens.ids[lows[chosen, None] + np.arange(lengths[chosen[0]])]
            hidden = self.network.run(self._framed(ids), states=True)[1]
            served, rows = ranges(firsts[chosen], stops[chosen])
            columns = served - lows[chosen][rows] + len(self.tokenizer.prefix)
            for layer in layers:
                store(states, layer, len(tokens.ids), served, hidden[layer][rows, columns])
            return first + len(chosen)

        self.network.in_batches(len(order), step)
        return states

    def _window(self, options: Options) -> int | None:
        limits = [limit for limit in (self.network.window, self.tokenizer.limit) if limit]
        return checked_window(options.window, min(limits, default=None))

    def _windows(self, tokens: Tokens, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """Where each token's window starts, and its length. In a long text the token is in its middle quarter."""
        frame = len(self.tokenizer.prefix) + len(self.tokenizer.suffix)
        room = (self._window(options) or len(tokens.ids) + frame) - frame
        if room < 1:
            raise PsylmError(f"window must be more than {frame}, the number of this model's special tokens.")
        edges = np.append(tokens.starts[tokens.texts[:-1]], len(tokens.ids))
        origins, lengths = np.repeat(edges[:-1], np.diff(edges)), np.repeat(np.diff(edges), np.diff(edges))
        stride = max(room // 4, 1)
        centred = (np.arange(len(origins)) - origins) // stride * stride - (room - stride) // 2
        return origins + np.clip(centred, 0, np.maximum(lengths - room, 0)), np.minimum(lengths, room)

    def _framed(self, ids: np.ndarray) -> Tensor:
        prefix, suffix = (np.tile(part, (len(ids), 1)) for part in (self.tokenizer.prefix, self.tokenizer.suffix))
        return torch.as_tensor(np.hstack([prefix, ids, suffix]).astype(np.int64), device=self.network.device)


def _groups(texts: Sequence[Text], words: int) -> Iterator[list[Text]]:
    """The texts in runs of about this many words."""
    runs = offsets([len(text.words) for text in texts])[:-1] // max(words, 1)
    for _, run in itertools.groupby(zip(runs, texts, strict=True), key=lambda pair: pair[0]):
        yield [text for _, text in run]


def _equally_long(order: np.ndarray, lengths: np.ndarray, first: int, size: int) -> np.ndarray:
    """The next batch. Its rows have one length, so there is no padding for a model to mistake."""
    length = lengths[order[first]]
    chosen = order[first : first + max(size // (length + 2), 1)]
    return chosen[lengths[chosen] == length]


def _word_stops(texts: Sequence[Text], tokens: Tokens, encodings: Sequence[Any]) -> np.ndarray:
    """For each token, the end of its word: the tokenizer's word, or the table's in a script without spaces."""
    opens = [
        word != previous and not UNSPACED.match(text.string, start)
        for text, encoding in zip(texts, encodings, strict=True)
        for (previous, word), (start, _) in zip(
            itertools.pairwise([None, *encoding.word_ids]), encoding.offsets, strict=True
        )
    ]
    edges = np.union1d(np.flatnonzero(opens), tokens.stops)
    return edges[np.searchsorted(edges, np.arange(len(opens)), side="right")]
