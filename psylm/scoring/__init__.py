"""The model protocol, alignment and language models. Torch is imported only when a network is loaded."""

from psylm.scoring.hidden import Activations
from psylm.scoring.loading import load_model
from psylm.scoring.ngrams import train_ngram
from psylm.scoring.protocol import Model, Options, Text

__all__ = ["Activations", "Model", "Options", "Text", "load_model", "train_ngram"]
