"""Neural networks from token ids to outputs, and what each kind of Hugging Face model allows."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from psylm.errors import PsylmError
from psylm.scoring import kernels
from psylm.scoring.heads import Head

CPU_BATCH, MPS_BATCH, GPU_BATCH = 1024, 4096, 16384
MOST_LOGITS = 1 << 28  # in a batch, for a head that cannot be sliced
LONGEST_PACKED = 256
LARGEST_LOGIT_OFFSET = 20

# Architectures in which one token reaches another only through masked attention, and which take positions as given.
PACKABLE = frozenset(
    (
        *("cohere", "falcon", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "granite"),
        *("llama", "mistral", "mixtral", "olmo", "olmo2", "opt", "phi", "phi3", "qwen2", "qwen3", "smollm3"),
        *("stablelm", "starcoder2"),
    )
)


class Network:
    """What scoring needs of a neural network. A subclass sets the attributes and defines `run`.

    Attributes:
        head: The output layer.
        layers: The number of layers, the embedding included.
        window: The most tokens that it can see at once, if there is a limit.
        longest_packed: The longest sequence that may share a row with others.
        batch_size: Tokens to a pass. It shrinks when memory runs out.
    """

    head: Head
    layers: int
    window: int | None = None
    longest_packed = 0

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.device, self.dtype = device, dtype
        self.batch_size = {"cpu": CPU_BATCH, "mps": MPS_BATCH}.get(device.type, GPU_BATCH)

    def run(
        self, ids: Tensor, *, states: bool = False, positions: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """The head's inputs for rows of `ids` and, if asked, each layer's `states`.

        Packed rows come with each token's position, and with which tokens are `visible` to it.
        """
        raise NotImplementedError

    def in_batches(self, count: int, step: Callable[[int, int], int]) -> None:
        """Work through `count` things, where `step(first, size)` does about `size` tokens and says how far it got."""
        done, size = 0, self.batch_size
        while done < count:
            try:
                with kernels.exact_inference(self.device):
                    done = step(done, size)
                self.batch_size = size
            except (RuntimeError, MemoryError) as error:
                if not kernels.out_of_memory(error):
                    raise
                if size == 1:
                    raise PsylmError(
                        f"Even one text at a time does not fit in the memory of {self.device}. "
                        "Pass a smaller window=, dtype='bfloat16' or device='cpu'."
                    ) from None
                size //= 2


class Transformer(Network):
    """A Hugging Face model. Each shortcut is checked against the model's own plain pass before it is taken.

    Args:
        model: A model with a language-modelling head.
        causal: Whether it reads from left to right, and not by masking.
        owned: Whether nobody else holds the model, so that it may be changed. Otherwise a copy that shares its
            weights and hooks is used.
    """

    def __init__(self, model: Any, *, causal: bool, owned: bool, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        if not owned:
            model = _twin(model, device, dtype)
        self.model = model.eval()
        config = model.config.get_text_config()
        self.window = _window(config)
        positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        if self.window and (padding := getattr(positions, "padding_idx", None)) is not None:
            self.window -= padding + 1  # RoBERTa's positions start after its padding
        self.vocabulary_size = model.get_input_embeddings().num_embeddings
        self._settings = {"use_cache": False} if causal else {}
        self._lacks_embedding = False
        prepack = owned and model.num_parameters() <= kernels.MOST_PREPACKED_PARAMETERS

        if config.model_type == "gpt_neox":
            kernels.centre_keys(model)

        # Two rows that differ in their second token only.
        ids = torch.tensor([[5, 6, 8, 9], [5, 7, 8, 9]], device=device) % self.vocabulary_size
        with kernels.exact_inference(device):
            logits, states = self.run(ids, states=True)
            if causal and not self._close(logits[0, 0], logits[1, 0], logits):
                raise PsylmError(f"{type(model).__name__} looks at later words, so it gives no surprisal.")
            self.layers = len(states)
            self._lacks_embedding = not self._close(states[0][0, 2], states[0][1, 2], states[0]) and causal
            layer = self._detach_head(ids, logits)
            offset = bool(logits.float().mean(-1).abs().max() > LARGEST_LOGIT_OFFSET)
            self.head = Head(layer, logits.shape[-1], device, prepack=prepack, centre=offset)
            if layer is None:
                self.batch_size = min(self.batch_size, MOST_LOGITS // self.head.size)
            kernels.accelerate(model, model.get_output_embeddings(), prepack=prepack)
            if causal and config.model_type in PACKABLE and self._packs(config, ids):
                self.longest_packed = min(LONGEST_PACKED, getattr(config, "sliding_window", None) or LONGEST_PACKED)

    def run(
        self, ids: Tensor, *, states: bool = False, positions: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Sequence[Tensor]]:
        inputs = {"attention_mask": torch.ones_like(ids)}
        if visible is not None and positions is not None:
            mask = torch.zeros(visible.shape, dtype=self.dtype, device=self.device)
            mask.masked_fill_(~visible, torch.finfo(self.dtype).min)
            inputs = {"attention_mask": mask[:, None], "position_ids": positions}
        result = self.model(input_ids=ids, output_hidden_states=states, return_dict=True, **inputs, **self._settings)
        layers: Sequence[Tensor] = result.hidden_states if states else ()
        if states and self._lacks_embedding:  # state-space models list the last block twice and the embedding never
            layers = (self.model.get_input_embeddings()(ids), *layers[:-2], layers[-1])
        return result.logits.to(self.dtype), layers

    def _detach_head(self, ids: Tensor, logits: Tensor) -> nn.Linear | None:
        """Make the model stop before its output layer, if it does nothing after it, such as capping the logits."""
        layer = self.model.get_output_embeddings()
        if type(layer) is not nn.Linear or layer._forward_hooks or "forward" in vars(layer):
            return None
        large = logits.new_full((*ids.shape, layer.out_features), 99)
        vars(layer)["forward"] = lambda inputs: large.clone()
        if not torch.equal(self.run(ids)[0], large):
            del vars(layer)["forward"]
            return None
        vars(layer)["forward"] = lambda inputs: inputs
        return layer

    def _packs(self, config: Any, ids: Tensor) -> bool:
        """Whether two branches in one row give what they give in two."""
        if getattr(config, "alibi", False) or config._attn_implementation not in ("sdpa", "eager", kernels.CENTRED):
            return False
        branch = torch.tensor([0, 1, 1, 1, 2, 2, 2], device=self.device)
        visible = ((branch[:, None] == branch) | (branch == 0)).tril()
        positions = torch.tensor([[0, 1, 2, 3, 1, 2, 3]], device=self.device)
        packed = self.run(torch.cat([ids[0], ids[1, 1:]])[None], positions=positions, visible=visible[None])[0]
        plain = self.run(ids)[0]
        return self._close(packed[0], torch.cat([plain[0], plain[1, 1:]]), plain)

    def _close(self, these: Tensor, those: Tensor, scale: Tensor) -> bool:
        tolerance = 1e-4 if self.dtype == torch.float32 else 5e-2
        return not (these - those).abs().max() > tolerance * scale.abs().max()


def _twin(model: nn.Module, device: torch.device, dtype: torch.dtype) -> Any:
    """A copy of a model's modules that shares its hooks and, where device and type allow, its weights."""
    shared: dict[int, Any] = {}
    for tensor in itertools.chain(model.parameters(), model.buffers()):
        parameter = isinstance(tensor, nn.Parameter)
        # Buffers such as rotary frequencies stay in full precision.
        moved = tensor.detach().to(device, dtype if parameter and tensor.is_floating_point() else tensor.dtype)
        shared[id(tensor)] = nn.Parameter(moved, requires_grad=False) if parameter else moved
    for module in model.modules():
        shared |= {id(hook): hook for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())}
    return copy.deepcopy(model, shared)


def _window(config: Any) -> int | None:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # beyond this, a batch's longest text changes the positions of all
        return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    limits = (
        getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len", "max_target_positions")
    )
    return next((limit for limit in limits if limit and limit > 0), None)
