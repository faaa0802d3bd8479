"""The options that `psylm score` and `psylm evaluate` share."""

from pathlib import Path
from typing import Annotated

import typer

Context = Annotated[str | None, typer.Option(help="What precedes each text, or a column that holds it.")]
MaxContext = Annotated[int | None, typer.Option(help="The most preceding words that the model sees.")]
Revision = Annotated[str | None, typer.Option(help="A branch, tag or commit on Hugging Face.")]
Vocabulary = Annotated[Path | None, typer.Option(help="An LSTM's list of words.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps. By default a GPU if there is one.")]
Dtype = Annotated[str, typer.Option(help="float32, bfloat16 or float16.")]
Cache = Annotated[bool, typer.Option(help="Reuse and keep scores on disk.")]
Jobs = Annotated[int | None, typer.Option(help="Models to run at once; -1 is one for each core.")]
