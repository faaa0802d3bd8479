"""`psylm evaluate`: how often a model bears out the predictions of a template or a test suite."""

from pathlib import Path
from typing import Annotated, Any

import typer

import psylm
from psylm.cli import scoring_options

SHORT_NAMES = {
    "n_correct": "correct",
    "conf_low": "low",
    "conf_high": "high",
    "margin_low": "low",
    "margin_high": "high",
}


def evaluate(
    suite: Annotated[
        list[str],
        typer.Argument(help="A template, a word table, a data set such as blimp, or a suite's files or folder."),
    ],
    model: Annotated[
        list[str], typer.Option("--model", "-m", help="A Hugging Face name, a folder or a file. May be repeated.")
    ] = ["gpt2"],  # noqa: B006
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write each item's results to this file.")
    ] = None,
    prediction: Annotated[
        list[str] | None, typer.Option(help='A formula to test, as in "verb[object] > verb[subject]". May be repeated.')
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="A column to split by, in place of experiment. May be repeated.")
    ] = None,
    per: Annotated[str, typer.Option(help="prediction, or comparison for each part of a formula.")] = "prediction",
    experiment: Annotated[list[str] | None, typer.Option(help="A paradigm or suite to keep. May be repeated.")] = None,
    items: Annotated[int | None, typer.Option(help="How many items of each experiment.")] = None,
    method: Annotated[str, typer.Option(help="For BLiMP: sentence, one_prefix or two_prefix.")] = "sentence",
    seed: Annotated[int, typer.Option(help="For drawing a template's items.")] = 0,
    measure: Annotated[str | None, typer.Option(help="What the formulas are about, if not surprisal.")] = None,
    unit: Annotated[str, typer.Option(help="bits or nats.")] = "bits",
    boundary: Annotated[str, typer.Option(help="trailing, or leading as in most published results.")] = "trailing",
    start_token: Annotated[bool, typer.Option(help="Without it, a text's first word has no value.")] = True,
    context: scoring_options.Context = None,
    max_context: scoring_options.MaxContext = None,
    revision: scoring_options.Revision = None,
    vocabulary: scoring_options.Vocabulary = None,
    device: scoring_options.Device = None,
    dtype: scoring_options.Dtype = "float32",
    cache: scoring_options.Cache = True,
    jobs: scoring_options.Jobs = None,
) -> None:
    """Test a model on a template's predictions or on BLiMP, SyntaxGym, Marvin & Linzen or Zorro."""
    from psylm.analysis.accuracies import accuracy
    from psylm.tables.writing import check_format

    if output:
        check_format(output)
        if output.exists() and any(Path(name).exists() and output.samefile(name) for name in suite):
            raise psylm.PsylmError(f"{output} is the file being evaluated. Write to another.")
    options: dict[str, Any] = {"predictions": prediction, "per": per, "measure": measure, "method": method}
    options |= {"experiments": experiment, "items": items, "seed": seed, "cache": cache, "n_jobs": jobs}
    options |= {"unit": unit, "boundary": boundary, "start_token": start_token}
    options |= {"context": context, "max_context": max_context}
    options |= {"revision": revision, "vocabulary": vocabulary, "device": device, "dtype": dtype}
    results = psylm.evaluate(suite if len(suite) > 1 else suite[0], model if len(model) > 1 else model[0], **options)
    if output:
        psylm.write_table(results, output)
    summary = accuracy(results, by=by or "experiment")
    print(summary.rename(columns=SHORT_NAMES).to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
    units = {made_by.get("unit") for made_by in results.attrs["psylm"]["evaluation"]["models"].values()}
    print(f"\nlow and high bound 95% intervals over items.{f' Margins are in {unit}.' if units == {unit} else ''}")
    if output:
        print(f"Wrote {len(results):,} rows to {output}.")
