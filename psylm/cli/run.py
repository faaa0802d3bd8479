"""`psylm run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import psylm


def run(
    study: Annotated[Path, typer.Argument(help="A study file, or a folder that holds study.toml.")] = Path(),
    output: Annotated[Path | None, typer.Option("-o", "--output", help="A folder in place of the study's own.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the study, and write nothing.")] = False,
) -> None:
    """Carry out a study file, and write its report, tables, figures, text, data and R script."""
    if check:
        from psylm.study.running import check_study

        check_study(study)
        print("No mistake was found.")
    else:
        print(psylm.run(study, output=output, announce=lambda step: print(f"{step}...", file=sys.stderr)))
