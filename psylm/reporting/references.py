"""The works that methods paragraphs cite. They are kept in references.bib, one field a line."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Entry(NamedTuple):
    bibtex: str
    fields: dict[str, str]

    @property
    def authors(self) -> list[list[str]]:
        """Family and given names."""
        return [name.split(", ") for name in self.fields["author"].split(" and ")]


@cache
def entries() -> dict[str, Entry]:
    source = files("psylm.reporting").joinpath("references.bib").read_text(encoding="utf-8")
    found = {}
    for entry in re.finditer(r"^@\w+\{(\w+),\n(.*?)^\}\n", source, re.MULTILINE | re.DOTALL):
        fields = re.findall(r"(\w+) = \{(.*)\},\n", entry[2])
        found[entry[1]] = Entry(entry[0], {name: _plain(value) for name, value in fields})
    return found


def _plain(value: str) -> str:
    return re.sub(r"[{}\\]", "", value.replace(r"{\"a}", "ä")).replace("--", "–")


def _names(key: str, conjunction: str) -> str:
    families = [family for family, _ in entries()[key].authors]
    return f"{families[0]} et al." if len(families) > 2 else f" {conjunction} ".join(families)


def in_parentheses(keys: Iterable[str]) -> str:
    return "(" + "; ".join(f"{_names(key, '&')}, {entries()[key].fields['year']}" for key in sorted(keys)) + ")"


def in_text(key: str) -> str:
    return f"{_names(key, 'and')} ({entries()[key].fields['year']})"


def in_list(key: str, italic: Callable[[str], str]) -> str:
    """An entry in APA style."""
    entry = entries()[key]
    fields = entry.fields
    *first, last = (family + ", " + re.sub(r"(\w)[\w.]*", r"\1.", given) for family, given in entry.authors)
    authors = f"{', '.join(first)}, & {last}" if first else last
    title, pages = fields["title"], fields.get("pages")
    if "journal" in fields:
        issue = f"({fields['number']})" if "number" in fields else ""
        source = f"{italic(fields['journal'] + ', ' + fields['volume'])}{issue}, {pages}"
    elif "booktitle" in fields:
        source = f"In {italic(fields['booktitle'])} (pp. {pages})"
    else:
        title, source = italic(title), fields.get("publisher") or fields["howpublished"]
    link = f" https://doi.org/{fields['doi']}" if "doi" in fields else ""
    return f"{authors} ({fields['year']}). {title}. {source}.{link}"
