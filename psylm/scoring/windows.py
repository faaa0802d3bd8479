"""How much of a text a causal model sees before each word."""

import bisect
import itertools
from dataclasses import dataclass

import numpy as np

from psylm.errors import PsylmError
from psylm.scoring.alignment import Tokens


@dataclass(frozen=True)
class Limits:
    """The most tokens in a window, the fewest before a word, and the most words before a word. None is no limit."""

    room: int | None
    min_context: int
    max_context: int | None


def windows(tokens: Tokens, limits: Limits) -> np.ndarray:
    """Cut the texts into windows of whole words, so that each word is scored in exactly one.

    Returns:
        A row per window: its first word, the first word that it scores, and the word after its last.
    """
    starts, stops = tokens.starts.tolist(), tokens.stops.tolist()
    room = limits.room or len(tokens.ids)
    rows = []
    for first, end in itertools.pairwise(tokens.texts.tolist()):
        word = origin = first
        while word < end:
            if stops[word] - starts[word] > room:
                raise PsylmError(
                    f"Word {word - first + 1} of a text has {stops[word] - starts[word]:,} tokens, but the window has "
                    f"room for {room:,}. Split it into words, or pass a larger window=."
                )
            fitting = bisect.bisect_left(starts, stops[word] - room, first, word)
            if limits.max_context is not None:
                origin = max(word - limits.max_context, fitting)
            elif word > first:
                origin = max(bisect.bisect_right(starts, starts[word] - limits.min_context, first, word) - 1, fitting)
            stop = bisect.bisect_right(stops, starts[origin] + room, word, end)
            if limits.max_context is not None:
                stop = min(stop, origin + limits.max_context + 1)
            rows.append((origin, word, stop))
            word = stop
    return np.array(rows)
