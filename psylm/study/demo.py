"""A whole study on simulated readers: template, lists, GPT-2, mixed models and report."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import psylm
from psylm.mixed.summary import describe_codings, describe_method, format_p, format_tests
from psylm.reporting.html import Section, check_target, write_report

EFFECTS = {"rc_verb[object]": 60, "surprisal": 4, "length": 5}
BY_CONDITION = "log(rt) ~ extraction + (1 + extraction | subject) + (1 + extraction | item)"
BY_SURPRISAL = "rt ~ surprisal + surprisal_lag1 + length + length_lag1 + (1 + surprisal | subject) + (1 | word_id)"


def run_demo(folder: Path, model: str, seed: int, announce: Callable[[str], None]) -> Path:
    """Run the study and return its report's path. `announce` is told of each step."""
    report = folder / "report.html"
    check_target(report)
    announce("Building the items and the lists")
    items = psylm.build("relative_clauses", items=24, seed=seed)
    lists = psylm.make_lists(items, fillers=psylm.build("fillers", items=48, seed=seed), seed=seed)
    announce(f"Scoring with {model}")
    lists = psylm.add_lexical(psylm.score(lists, model, lags=1), lags=1)
    announce("Simulating readers")
    data = psylm.simulate(lists, subjects=48, effects=EFFECTS, seed=seed)
    announce("Fitting mixed models")
    regions = psylm.by_region(data[data["experiment"] != "filler"], spillover=1)
    by_condition = psylm.fit_regions(BY_CONDITION, regions, regions=["rc_verb", "main_verb"])
    by_surprisal = psylm.lmer(BY_SURPRISAL, data[data["experiment"] == "filler"])
    announce("Writing the report")

    figure = Figure((9, 3.6), layout="constrained")
    human, machine = figure.subplots(1, 2)
    psylm.plots.regions(data[data["experiment"] != "filler"], ax=human)
    psylm.plots.regions(lists[lists["experiment"] != "filler"], "surprisal", ax=machine).set(
        title=model, ylabel="Surprisal (bits)"
    )
    first, coefs = next(iter(by_condition.fits.values())), by_condition.coefs
    sentences = psylm.by_trial(items)[["item", "condition", "text", "question", "answer"]]
    planted = "60 ms at the object relative's verb, 4 ms for each bit of surprisal and 5 ms for each character"
    sections = [
        Section(
            "Design",
            [
                "48 simulated readers read 24 items in a Latin square, among 48 fillers.",
                f"They slow by {planted}, with spillover.",
            ],
        ),
        Section(
            "Means by region",
            figure=figure,
            notes=["Means for each word, with 95% within-subject or within-item intervals."],
        ),
        Section(
            "Extraction, by region",
            [BY_CONDITION, describe_method(first)],
            table=coefs.index.to_frame().assign(
                **format_tests(coefs), **{"p (Holm)": coefs["p_adjusted"].map(format_p)}
            ),
            notes=[*describe_codings(first), *by_condition.notes],
        ),
        Section(
            "Surprisal, on the fillers",
            [BY_SURPRISAL, describe_method(by_surprisal)],
            table=pd.DataFrame({"term": by_surprisal.coefs.index, **format_tests(by_surprisal.coefs)}),
            notes=by_surprisal.notes,
        ),
        Section("Items", ["The sentences are model-written and have not been normed."], table=sentences),
    ]
    write_report(report, "Subject and object relative clauses", sections, simulated=True)
    return report
