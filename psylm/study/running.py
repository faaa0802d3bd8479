"""From a study file to its output folder."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import psylm
from psylm.errors import PsylmWarning
from psylm.stimuli.exporters.folder import check_folder, write_folder
from psylm.study.analyses import Results, perform
from psylm.study.kinds import ANALYSES
from psylm.study.output import ALWAYS, REPORT, make_files
from psylm.study.preparation import Inputs, Tables
from psylm.study.schema import Study, read_study
from psylm.study.trial_run import try_out

Announce = Callable[[str], None]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `run` made.

    Attributes:
        report: The HTML report, beside which all else lies.
        experiment: The exported experiment's folder, in a rehearsal.
        results: Each analysis' result, by its name in the study file.
        data: The data that the analyses read, after the exclusions.
        simulated: Whether those data are simulated.
        warnings: What the report warns of.
    """

    report: Path
    experiment: Path | None
    results: dict[str, Any]
    data: pd.DataFrame
    simulated: bool
    warnings: list[str]

    def __repr__(self) -> str:
        lines = [f"Wrote {self.report}." + " Its readers are simulated." * self.simulated]
        return "\n".join(lines + [f"The experiment is in {self.experiment}."] * bool(self.experiment))


def run(study_file: str | Path, *, output: str | Path | None = None, announce: Announce | None = None) -> Run:
    """Carry out a study file, and write its report, tables, figures, text, data and R script.

    All of the file is checked before any slow step. Without [data], the experiment is exported and the analyses are
    rehearsed on simulated readers. Nothing is replaced until everything is ready, and then only the unchanged files of
    an earlier run of the same study.

    Args:
        study_file: A TOML file, such as `psylm new` starts. Its paths count from its own folder.
        output: The folder to write, in place of the study's own.
        announce: Is told of each step as it begins.

    Raises:
        PsylmError: For a mistake in the file, with its key and the allowed values, or if a file would be lost.

    Examples:
        >>> study = getfixture("tmp_path") / "pilot.toml"
        >>> _ = study.write_text('''format = 1
        ... stimuli = { template = "relative_clauses", items = 4 }
        ... simulate.subjects = 8
        ... analyses.means.kind = "condition_means"
        ... ''')
        >>> psylm.run(study)
        Wrote ...report.html. Its readers are simulated.
        The experiment is in ...experiment.
    """
    return carry_out(read_study(study_file), output, announce)


def check_study(study_file: str | Path) -> None:
    """Do only the checks with which `run` begins, and write nothing."""
    try_out(Inputs(read_study(study_file)))


def carry_out(study: Study, output: str | Path | None, announce: Announce | None) -> Run:
    """Run a study that has been read."""
    announce = announce or (lambda step: None)
    folder, owner = Path(output or study.output).expanduser(), f"the study {study.path.name}"
    check_folder(folder, ALWAYS, runner=owner, again=True)
    with _collecting() as warned:
        announce("Reading and checking the study")
        inputs = Inputs(study)
        try_out(inputs)

        def score(words: pd.DataFrame, **options: Any) -> pd.DataFrame:
            announce(f"Scoring with {getattr(options['model'], 'name', options['model'])}")
            return psylm.score(words, **options)

        tables = Tables(inputs, score)
        if tables.lists is not None and study.rehearsal:
            announce("Simulating readers")
        data = tables.data
        results: Results = {}
        for name, step in study.analyses.items():
            announce(f"Analysing: {step.title}")
            results[name] = perform(step, ANALYSES[step.kind], tables, results)
        announce("Writing the report")
        files = make_files(tables, results, warned)
        check_folder(folder, files, runner=owner)
        if experiment := folder / "experiment" if study.rehearsal else None:
            inputs.export(experiment)
        write_folder(folder, files, runner=owner)
    return Run(folder / REPORT, experiment, results, data, tables.simulated, warned())


@contextmanager
def _collecting() -> Iterator[Callable[[], list[str]]]:
    """Keep the block's warnings for the report, whatever the user's filters, and pass each on once."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True, action="always", category=PsylmWarning) as caught:
            yield lambda: list(dict.fromkeys(str(one.message) for one in caught if one.category is PsylmWarning))
    finally:
        for one in {str(one.message): one for one in caught}.values():
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
