"""The weights in a PyTorch checkpoint, even a pickled model, read without running any code from it."""

import io
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import safetensors.torch
import torch

from psylm.errors import PsylmError

# What a pickled LSTM names. Each is read as a plain namespace, so that none of them is imported or called.
STOOD_IN_FOR = (
    "model.RNNModel",
    "__main__.RNNModel",
    "torch.nn.modules.dropout.Dropout",
    "torch.nn.modules.sparse.Embedding",
    "torch.nn.modules.rnn.LSTM",
    "torch.nn.modules.linear.Linear",
    "torch.nn.backends.thnn._get_thnn_function_backend",
)
ALLOWED = {
    "collections.OrderedDict": OrderedDict,
    "__builtin__.set": set,
    "torch.nn.parameter.Parameter": torch.nn.Parameter,
    "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    **dict.fromkeys(STOOD_IN_FOR, SimpleNamespace),
}


class _Unpickler(pickle.Unpickler):
    """For the format of before 2020, whose pickled modules torch's own safe reader refuses."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name}")
        return ALLOWED[f"{module}.{name}"]


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """The tensors of a safetensors file, a state dict or a pickled LSTM, by dotted name."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch would compare the stand-ins with the saved source
            return _tensors(_load(path))
    except Exception as error:  # a file of another kind can fail anywhere in the unpickler
        cause = "it holds more than weights and known layers" if isinstance(error, pickle.UnpicklingError) else error
        raise PsylmError(
            f"Cannot read {path} as an LSTM checkpoint without running code from it ({str(cause)[:200]}). Save one "
            "with torch.save(model.state_dict(), path). For a Hugging Face model give its folder, and for an n-gram "
            "model a file ending in .arpa."
        ) from error


def _load(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    file = io.BytesIO(data := path.read_bytes())
    if data.startswith(pickle.PROTO):  # so it is no archive, which torch might hand to another reader
        restricted = SimpleNamespace(
            __name__="restricted", Unpickler=_Unpickler, load=lambda file, **_: _Unpickler(file).load()
        )
        return torch.load(file, map_location="cpu", pickle_module=restricted, weights_only=False)
    with torch.serialization.safe_globals([(SimpleNamespace, name) for name in STOOD_IN_FOR]):
        return torch.load(file, map_location="cpu", weights_only=True)


def _tensors(saved: Any, prefix: str = "") -> dict[str, torch.Tensor]:
    if isinstance(saved, torch.Tensor):
        return {prefix[:-1]: saved}
    if isinstance(saved, SimpleNamespace):
        saved = {**vars(saved).get("_parameters", {}), **vars(saved).get("_modules", {})}
    children = saved.items() if isinstance(saved, Mapping) else ()
    return {name: tensor for key, child in children for name, tensor in _tensors(child, f"{prefix}{key}.").items()}
