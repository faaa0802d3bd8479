"""Where the templates and data-set manifests that ship with psylm lie."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["templates", "datasets"]) -> Path:
    """A bundled folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
