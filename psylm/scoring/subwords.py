"""A Hugging Face tokenizer, as scoring needs it."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from psylm.errors import PsylmError
from psylm.scoring.alignment import Tokens, align
from psylm.scoring.protocol import Text


class Subwords:
    """A private copy of a tokenizer, which adds no token, cuts nothing and reads "<s>" in a text as text.

    Attributes:
        size: The number of tokens that the network knows.
        prefix: The special tokens that the tokenizer would put before a text.
        suffix: Those that it would put after it.
        start: The one token that starts a text, if there is any.
        limit: The most tokens that the tokenizer's makers meant a text to have, if they said.
    """

    def __init__(self, tokenizer: Any, config: Any, size: int) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise PsylmError(
                f"{type(tokenizer).__name__} gives no character offsets, so its tokens cannot be given to words. "
                "Use a tokenizer that has a tokenizer.json."
            )
        self.size = size
        self.backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True
        framed = self.backend.encode("a")
        inner = [index for index, special in enumerate(framed.special_tokens_mask) if not special] or [0]
        self.prefix, self.suffix = framed.ids[: inner[0]], framed.ids[inner[-1] + 1 :]
        self.backend.post_processor = None  # it would trim the offsets

        # A configuration may name an id that is an ordinary token to this tokenizer.
        configured = [id_ for id_ in tokenizer.all_special_ids if id_ == getattr(config, "bos_token_id", None)]
        self.start = next((id_ for id_ in (*self.prefix, tokenizer.bos_token_id, *configured) if id_ is not None), None)
        self.end, self.mask, self.unknown = tokenizer.eos_token_id, tokenizer.mask_token_id, tokenizer.unk_token_id
        self.limit = tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else None

    def encode(self, texts: Sequence[Text]) -> tuple[Tokens, list[Any]]:
        """The texts' tokens by word, and the `tokenizers` encodings behind them."""
        encodings = self.backend.encode_batch([text.string for text in texts], add_special_tokens=False)
        tokens = align(texts, encodings, self.unknown)
        if max(tokens.ids.max(), self.start or 0) >= self.size:
            raise PsylmError(f"The tokenizer has tokens beyond the model's {self.size:,}. Use the model's own.")
        return tokens, encodings

    def tokenize(self, texts: Sequence[Text]) -> Tokens:
        """The texts' tokens, by word."""
        return self.encode(texts)[0]

    def spell(self, id_: int) -> str:
        """A token as text."""
        spelling = self.backend.decode([id_], skip_special_tokens=False)
        return spelling.strip() or spelling

    @cached_property
    def boundaries(self) -> np.ndarray:
        """Whether each token ends the word before it: it starts with whitespace, or is the end token.

        Decoding each after a letter tells this under any convention for marking spaces.
        """
        anchor = self.backend.encode("a", add_special_tokens=False).ids[-1:]
        size = max(self.backend.get_vocab().values()) + 1
        alone, *joined = self.backend.decode_batch([anchor, *([*anchor, id_] for id_ in range(size))], False)
        flags = np.array([spelling[len(alone) : len(alone) + 1].isspace() for spelling in joined])
        if self.end is not None:
            flags[self.end] = True
        return flags
