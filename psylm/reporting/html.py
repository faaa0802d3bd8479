"""The self-contained HTML report."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from psylm.errors import PsylmError
from psylm.tables.writing import atomic_write

SIGNATURE = '<meta name="generator" content="psylm">'


@dataclass(frozen=True)
class Section:
    """A heading with its paragraphs, figure, table of text and notes, each of which may be absent."""

    title: str
    paragraphs: Sequence[str] = ()
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()


def check_target(path: Path) -> None:
    """Refuse to replace a file that is not one of psylm's reports."""
    if path.exists() and (path.is_dir() or SIGNATURE.encode() not in path.read_bytes()):
        raise PsylmError(f"{path} exists and was not written by psylm. Move it, or choose another folder.")


def write_report(path: Path, title: str, sections: Sequence[Section], *, simulated: bool) -> None:
    """Write a page that needs no other file."""
    check_target(path)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("psylm.reporting", "."), autoescape=True)
    page = environment.get_template("report.html").render(
        title=title, sections=sections, simulated=simulated, embed=_embed
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _embed(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
