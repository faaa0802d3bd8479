"""The self-contained HTML report."""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from psylm.reporting.table import Table, html
from psylm.reporting.text import Text


class Picture(NamedTuple):
    """A figure as SVG, with its caption and note."""

    svg: bytes
    caption: str
    note: str = ""


class Folded(NamedTuple):
    """A long table, or text to show as typed, folded away under a summary."""

    summary: str
    content: Table | str


Block = str | Text | Table | Picture | Folded | list[str]
"""A plain string is paragraphs, and a list is a bulleted one."""


@dataclass(frozen=True)
class Section:
    """A heading with its blocks and then its subsections. One without either is left out."""

    title: str
    blocks: Sequence[Block] = ()
    sections: Sequence["Section"] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(self.blocks) or any(self.sections)


def render_report(title: str, opening: str, sections: Sequence[Section], *, simulated: bool) -> str:
    """A page that needs no other file and runs no script. Tables and figures are numbered in order."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("psylm.reporting", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    tables = itertools.count(1)
    return environment.get_template("report.html").render(
        title=title,
        opening=opening,
        sections=sections,
        simulated=simulated,
        kind=lambda block: type(block).__name__,
        figures=itertools.count(1).__next__,
        numbered=lambda table: Markup(html(replace(table, caption=f"Table {next(tables)}. {table.caption}"))),
        embedded=lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg).decode(),
    )
