"""A page that runs the lists in jsPsych."""

import base64
import hashlib
import json
from pathlib import Path

from psylm.errors import PsylmError, warn
from psylm.stimuli.exporters.folder import Files, asset
from psylm.stimuli.exporters.settings import Settings
from psylm.stimuli.exporters.trials import Experiment

VERSION = "8.3.0"
_LIBRARY = "dist/index.browser.min.js"
_INTEGRITY = "sha384-PPMNzYQfqrWFhrOxhpwxXmKK+LDH//fBCLsvA/JIRHOfiuOcZ2j8wJhqo87V4R4B"


def files(experiment: Experiment, settings: Settings) -> Files:
    """The page, its scripts and its style."""
    if settings.completion_url and settings.results == "download":
        warn(
            'With results="download", results stay on each participant\'s own computer. For a study on the web, '
            'give results an address or "jatos".'
        )
    plan = {"id": experiment.id, "results": settings.results, **settings.plan(experiment)}
    made: dict[str, str | bytes] = {name: asset(name) for name in ("style.css", "results.js", "experiment.js")}
    # Pure ASCII reads alike whatever encoding the server declares.
    made["lists.js"] = f"const PLAN = {json.dumps(plan, separators=(',', ':'))};\n"
    library = f'src="https://unpkg.com/jspsych@{VERSION}/{_LIBRARY}" integrity="{_INTEGRITY}" crossorigin="anonymous"'
    if settings.jspsych_folder:
        made["jspsych.js"], library = _local_library(settings.jspsych_folder), 'src="jspsych.js"'
    scripts = [library, *['src="jatos.js"'] * (settings.results == "jatos")]
    tags = "\n".join(f"<script {attributes}></script>" for attributes in scripts)
    return {"index.html": asset("index.html").replace("<!-- libraries -->", tags), **made}


def _local_library(folder: Path) -> bytes:
    """jsPsych from a project folder, its node_modules or the package's own folder."""
    remedy = f"In that folder, run: npm install --prefix . jspsych@{VERSION}"
    for package in (folder, folder / "jspsych", folder / "node_modules" / "jspsych"):
        if (package / _LIBRARY).is_file():
            library = (package / _LIBRARY).read_bytes()
            if "sha384-" + base64.b64encode(hashlib.sha384(library).digest()).decode() != _INTEGRITY:
                raise PsylmError(f"The jsPsych in {folder} is not version {VERSION}, which the page needs. {remedy}")
            return library
    raise PsylmError(f"There is no jsPsych in {folder}. {remedy}")
