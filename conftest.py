"""Fixtures and rules shared by the tests and the docstring examples."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest

import psylm
from psylm.cli import main

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores, and numerical libraries load later
    os.environ.setdefault("OMP_NUM_THREADS", "1")

NEEDED_IN_R = 'find.package(c("lmerTest", "emmeans", "performance", "jsonlite"))'


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI provides everything that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("PSYLM_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, though PSYLM_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache of scores."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PSYLM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def doctest_names(doctest_namespace):
    doctest_namespace["psylm"] = psylm


@pytest.fixture(scope="session")
def data_folder():
    """The folder of third-party data that PSYLM_DATA names."""
    folder = Path(os.environ.get("PSYLM_DATA", "")).resolve()
    if not (folder / "sources.tsv").exists():
        pytest.skip("needs third-party data: set PSYLM_DATA to the project's data folder")
    return folder


@pytest.fixture(scope="session")
def reference_folder(data_folder):
    """Values from lme4 and from a plain forward pass, which lie beside the data."""
    return data_folder.parent / "reference"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its `code`, `out` and `err`."""

    def run(*arguments):
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            warnings.simplefilter("always", psylm.PsylmWarning)
            main([str(argument) for argument in arguments])
        return SimpleNamespace(code=stop.value.code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture(scope="session")
def r():
    """Run R code on tables: see tests/mixed/r.py."""
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", NEEDED_IN_R], capture_output=True).returncode:
        pytest.skip("needs R with lmerTest, emmeans, performance and jsonlite")
    from tests.mixed.r import run_r

    return run_r
