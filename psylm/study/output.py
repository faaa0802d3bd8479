"""A study's report, and all the files that go beside it."""

import dataclasses
import json
import os
import platform
import re
import tempfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

import psylm
from psylm.humans.responses import is_practice
from psylm.mixed.comparison import Comparison
from psylm.mixed.fit import Fit
from psylm.reporting.html import Block, Listing, Picture, Section, render_report
from psylm.reporting.kinds import SIMULATED
from psylm.reporting.table import Table
from psylm.reporting.text import Text, counted
from psylm.study.analyses import Results, fits_of, perform
from psylm.study.captions import CAPTIONS
from psylm.study.kinds import ANALYSES, FIGURES, Step
from psylm.study.preparation import Tables
from psylm.study.rscript import r_files
from psylm.study.selection import in_words
from psylm.tables.downloads import data_folder
from psylm.tables.words import provenance

REPORT = "report.html"
ALWAYS = (REPORT, "record.json", "references.bib", "macros.tex", "text.tex", "text.md", "text.docx", "data/data.csv")
LIBRARIES = ("psylm", "numpy", "scipy", "pandas", "formulaic", "statsmodels", "scikit-learn", "matplotlib", "wordfreq")
MODEL_LIBRARIES = ("torch", "transformers", "tokenizers")
MOST_ITEMS = 2000  # texts in the appendix; data/items.csv has them all


def make_files(tables: Tables, results: Results, warned: Callable[[], list[str]]) -> dict[str, Any]:
    """Every file of the output by its name, the report last. `warned` gives the warnings so far."""
    study = tables.study
    with tempfile.TemporaryDirectory() as scratch:
        output = _Output(tables, results, Path(scratch))
        methods = output.methods()
        stimuli, exclusions = output.stimuli(), output.exclusions()
        figures = [output.figure(step) for step in study.figures.values()]
        analyses = [output.analysis(step) for step in study.analyses.values()]
        references = output.write_text(methods)
    files = output.files | {"data/data.csv": tables.data, "data/data.parquet": tables.data}
    files |= r_files(*_models(study.analyses, results)) if any(map(fits_of, results.values())) else {}
    record = _record(tables, [_portable(warning, study.path.parent) for warning in warned()])
    files["record.json"] = json.dumps(record, indent=1, ensure_ascii=False, default=str) + "\n"
    sections = [
        Section("Warnings", [record["warnings"] + output.cautions or "There were none."]),
        Section("Methods", [methods]),
        Section("Stimuli", stimuli),
        Section("Exclusions", exclusions),
        Section("Results", [block for blocks in figures for block in blocks], analyses),
        Section("References", references),
        Section("Appendix", [], [Section("Items", output.items()), _about(record, study.text)]),
    ]
    return (
        files
        | output.files
        | {REPORT: render_report(study.title, study.description, sections, simulated=tables.simulated)}
    )


class _Output:
    """Makes the report's parts, and keeps the files that go with them. Names with a hyphen cannot be the user's."""

    def __init__(self, tables: Tables, results: Results, scratch: Path) -> None:
        self.tables, self.results, self.scratch = tables, results, scratch
        self.study, self.labels = tables.study, tables.study.sections["labels"]
        self.files: dict[str, Any] = {}
        self.cautions: list[str] = []
        self._tables: dict[str, Table] = {}
        self._texts: dict[str, Text] = {}

    def methods(self) -> Text:
        data = self.tables.data
        first, *others = psylm.describe_methods(data, *self.results.values(), labels=self.labels).paragraphs
        practice = " Practice trials count here, but enter only analyses that name them." * bool(is_practice(data).any())
        return Text("\n\n".join([first.marked + practice, *(paragraph.marked for paragraph in others)]))

    def stimuli(self) -> list[Block]:
        if (stimuli := self.tables.stimuli) is None:
            return []
        self.files["data/stimuli.csv"] = stimuli
        with self.study.at("check"):
            checks = psylm.check(self.tables.inputs.stimuli, **self.study.section("check"))
        if count := len(checks.problems):
            self.cautions.append(f"The checks of the stimuli found {counted(count, 'problem')}: see their table.")
        texts = _texts(stimuli)
        first = texts.groupby("experiment", observed=True, sort=False)["item"].transform("first") == texts["item"]
        return [
            self._table("stimuli-examples", texts[first].rename(columns=str.capitalize), caption="The first item of each experiment"),
            self._table("stimuli-checks", checks),
        ]

    def exclusions(self) -> list[Block]:
        if "excluded" not in (data := self.tables.data):
            return ["Nothing was excluded."]
        notes = [SIMULATED] * self.tables.simulated
        totals = self._table("exclusions-total", psylm.exclusions(data, by=[]), notes=notes)
        if "condition" not in data:
            return [totals]
        caption = "Excluded observations by condition" + " (simulated data)" * self.tables.simulated
        return [totals, self._table("exclusions-by-condition", psylm.exclusions(data), notes=notes, caption=caption)]

    def figure(self, step: Step) -> list[Block]:
        drawn = perform(step, FIGURES[step.kind], self.tables, self.results)
        note = CAPTIONS[step.kind].format(interval=f"{step.options.get('interval', 'within')}-subject")
        return [step.text, self._picture(step.name, drawn, step.title, note)]

    def analysis(self, step: Step) -> Section:
        result, kind = self.results[step.name], ANALYSES[step.kind]
        with self.study.at(step.at):
            self._texts[step.name] = text = psylm.describe(result, labels=self.labels)
            blocks: list[Block] = [step.text, text, self._table(step.name, result, notes=self._notes(step))]
            for plot in kind.plots:
                draw = getattr(psylm.plots, plot)
                drawn = draw(result, **({"labels": self.labels} if "labels" in signature(draw).parameters else {}))
                blocks.append(self._picture(f"{step.name}-{plot}", drawn, step.title, CAPTIONS[plot]))
        if dataclasses.is_dataclass(result):
            parts = {name: part for name, part in vars(result).items() if isinstance(part, pd.DataFrame)}
            self.files |= {f"tables/{step.name}-{name}.csv": part for name, part in parts.items() if name != "table"}
        for region, fit in fits_of(result).items():
            place = ", ".join(filter(None, [step.title, region]))
            self.cautions += [f"{place}: {note}" for note in fit.notes if note.startswith(("Singular", "NOT CONV"))]
        return Section(step.title, blocks)

    def items(self) -> list[Block]:
        words = self.tables.data if self.tables.stimuli is None else self.tables.stimuli
        if "item" not in words or not {"word", "position"} <= set(words):
            return []
        self.files["data/items.csv"] = texts = _texts(words)
        notes = [f"These are the first {MOST_ITEMS:,}; data/items.csv has all."] * (len(texts) > MOST_ITEMS)
        return [psylm.tabulate(texts.head(MOST_ITEMS).rename(columns=str.capitalize), caption="The items", notes=notes)]

    def write_text(self, methods: Text) -> list[Block]:
        """Keep the prose, the macros and the bibliography, and return the reference list."""
        prose = [methods, *self._texts.values()]
        self.files["text.tex"], self.files["text.md"] = psylm.to_latex(*prose), psylm.to_markdown(*prose)
        self.files["text.docx"] = psylm.to_docx(*prose, path=self.scratch / "text.docx").read_bytes()
        self.files["references.bib"] = psylm.to_bibtex(*prose, *self._tables.values())
        sentences = {f"{name}-text": text for name, text in self._texts.items()}
        statistics = {name: table for name, table in self._tables.items() if not name.startswith("stimuli-")}
        label = f"% {SIMULATED}\n" * self.tables.simulated
        self.files["macros.tex"] = label + psylm.to_macros(statistics | sentences)
        cited = Text(" ".join([*(text.marked for text in prose), *(table.note for table in self._tables.values())]))
        source = provenance(self.tables.data).get("dataset", {}).get("citation")
        return [*cited.references, f"Data: {source}" if source else ""]

    def _notes(self, step: Step) -> list[str]:
        """What a table's reader cannot tell from the result itself."""
        selections = {name: step.options.get(name) for name in ANALYSES[step.kind].tables}
        notes = [
            f"Rows of {name}: {in_words(s)}." for name, s in selections.items() if isinstance(s, dict) and in_words(s)
        ]
        if source := step.options.get("fit"):
            region = f", in the region {step.options['region']}" if "region" in step.options else ""
            notes.append(f"The model is that of “{self.study.analyses[source].title}”{region}.")
        if step.kind == "regress_erp" and self.study.exclude:
            notes.append("The epochs are read anew, so the study's exclusions do not apply here.")
            self.cautions.append(f"{step.title}: {notes[-1]}")
        return [note.replace("Rows of data:", "Rows:") for note in notes]

    def _table(self, name: str, result: Any, **options: Any) -> Table:
        self._tables[name] = table = psylm.tabulate(result, labels=self.labels, **options)
        self.files[f"tables/{name}.tex"] = psylm.to_latex(table, label=f"tab:{name}")
        self.files[f"tables/{name}.docx"] = psylm.to_docx(table, path=self.scratch / "table.docx").read_bytes()
        self.files[f"tables/{name}.csv"] = table.data
        return table

    def _picture(self, name: str, drawn: Any, caption: str, note: str) -> Picture:
        self.files[f"figures/{name}.pdf"] = psylm.plots.save(drawn, self.scratch / "figure.pdf").read_bytes()
        return Picture(psylm.plots.save(drawn, self.scratch / "figure.svg", dpi=200).read_bytes(), caption, note)


def _texts(words: pd.DataFrame) -> pd.DataFrame:
    """A row for each text, in the order of the items."""
    keys = [name for name in ("experiment", "item", "condition") if name in words]
    shown = [*keys, *(name for name in ("question", "answer") if name in words and words[name].notna().any())]
    ordered = words.drop_duplicates([*keys, "position"]).dropna(subset="word")
    texts = ordered.drop_duplicates(keys)[shown].reset_index(drop=True)
    grouped = ordered.assign(_text=ordered.groupby(keys, sort=False, observed=True, dropna=False).ngroup())
    texts.insert(len(keys), "text", grouped.sort_values(["_text", "position"]).groupby("_text")["word"].agg(" ".join))
    if "subject" in words:  # which came in one reader's order
        texts = texts.sort_values(keys)
    texts.attrs = {}
    return texts.astype({"item": "str"})


def _models(steps: Mapping[str, Step], results: Results) -> tuple[dict[str, Fit], list[list[str]]]:
    """Every mixed model under a name that suits a file, and the names of those that are compared."""
    fits, comparisons = {}, []
    for name in steps:
        if isinstance(result := results[name], Comparison):
            comparisons.append([f"{name}-{number + 1}" for number in range(len(result.fits))])
            fits |= dict(zip(comparisons[-1], result.fits, strict=True))
        for number, (region, fit) in enumerate(fits_of(result).items(), 1):
            fits[f"{name}-{number}-{re.sub(r'[^A-Za-z0-9+]+', '_', region)[:40]}" if region else name] = fit
    return fits, comparisons


def _record(tables: Tables, warnings: list[str]) -> dict[str, Any]:
    study = tables.study
    blocks = {**study.stimuli, **study.sections, **{step.at: step.options for step in study.analyses.values()}}
    own_seeds = {at: block["seed"] for at, block in blocks.items() if isinstance(block.get("seed"), int)}
    libraries = LIBRARIES + MODEL_LIBRARIES * bool(study.models)
    return {
        "format": 1,
        "simulated": tables.simulated,
        "seeds": {"study": study.seed, **own_seeds},
        "sha256": tables.inputs.digests,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in libraries}},
        "data": provenance(tables.data),
        "warnings": warnings,
        "study": study.text,
    }


def _about(record: Mapping[str, Any], text: str) -> Section:
    seeds, versions = (", ".join(f"{k} {v}" for k, v in record[part].items()) for part in ("seeds", "versions"))
    digests = "\n".join(f"{digest}  {name}" for name, digest in record["sha256"].items())
    facts = f"Seeds: {seeds}. Versions: {versions}."
    return Section("Record", [facts, Listing("The study file", text), Listing("The inputs' SHA-256", digests)])


def _portable(message: str, home: Path) -> str:
    """A message without the folders of the machine, which are nothing to the report's reader."""
    for folder in (data_folder(), home.absolute()):
        message = message.replace(f"{folder}{os.sep}", "")
    return message
