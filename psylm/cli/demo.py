"""`psylm demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to write report.html.")],
    model: Annotated[str, typer.Option(help="The language model.")] = "gpt2",
    seed: Annotated[int, typer.Option(help="The random seed.")] = 1,
) -> None:
    """Run a whole relative-clause study on simulated readers, and write its report."""
    from psylm.study.demo import run_demo

    report = run_demo(folder, model, seed, lambda step: print(f"{step}...", file=sys.stderr))
    print(f"Wrote {report}. Its readers are simulated.")
