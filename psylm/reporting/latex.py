"""A table for LaTeX, with booktabs; and statistics as macros."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from psylm.errors import PsylmError
from psylm.reporting.table import Table, shares
from psylm.reporting.text import as_latex, as_plain

MOST_ROWS_IN_A_FLOAT = 38
# About how many characters each size fits into the 345 pt of a standard article's line.
SIZES = {r"\small": 80, r"\footnotesize": 90, r"\scriptsize": 102}
PREAMBLE = r"""% Written by psylm. Use as \stat{key}; a key that is not listed here is an error.
\providecommand{\stat}[1]{\ifcsname psylm:\detokenize{#1}\endcsname\csname psylm:\detokenize{#1}\endcsname
  \else\PackageError{psylm}{No statistic \detokenize{#1}}{The keys are listed in the file of macros.}\fi}
\providecommand{\defstat}[2]{\expandafter\gdef\csname psylm:\detokenize{#1}\endcsname{#2}}
"""


def latex(table: Table, label: str | None = None) -> str:
    if label is not None and not re.fullmatch(r"[\w:.+/-]+", label):
        raise PsylmError(f"A LaTeX label is made of letters, digits and : . - _, as in tab:times, not {label!r}.")
    size, room, widths = _fitted(table)
    total, natural, count = max(room, sum(widths) + 2 * len(widths)), table.widths, len(widths)

    def row(cells: Sequence[str]) -> str:
        texts = (
            rf"\parbox[t]{{{width / total:.3f}\linewidth}}{{\raggedright\hangindent=1em {as_latex(cell)}\strut}}"
            if width < full and len(as_plain(cell)) > 0.8 * width
            else as_latex(cell)
            for cell, width, full in zip(cells, widths, natural, strict=True)
        )
        return " & ".join(texts) + r" \\"

    head = [r"\toprule"]
    if spanners := table.spanners:
        head.append(" & ".join(rf"\multicolumn{{{n}}}{{c}}{{{as_latex(text)}}}" for text, _, n in spanners) + r" \\")
        head.append(" ".join(rf"\cmidrule(l){{{at + 1}-{at + n}}}" for text, at, n in spanners if text))
    head += [row([column.heading for column in table.columns]), r"\midrule"]
    body, lines = list[str](), 0
    for heading, rows in table.sections:
        body += [r"\addlinespace"] * bool(body)
        title = rf"\textit{{{as_latex(heading)}}}"
        if len(as_plain(heading)) > min(sum(widths), 0.8 * room):  # it must neither widen a column nor leave the page
            title = rf"\rlap{{\parbox[t]{{\linewidth}}{{\raggedright {title}\strut}}}}"
        body += [rf"\multicolumn{{{count}}}{{@{{}}l}}{{{title}}} \\*"] * bool(heading)
        body += map(row, rows)
        lines += 2 + sum(
            max(-(-len(c) // max(int(w), 1)) for c, w in zip(map(as_plain, r), widths, strict=True)) for r in rows
        )
    columns = r"@{\extracolsep{\fill}}" + "".join("r" if column.numeric else "l" for column in table.columns) + "@{}"
    caption = rf"\caption{{{as_latex(table.caption)}}}" + (rf"\label{{{label}}}" if label else "")
    setup = rf"{size}\setlength{{\tabcolsep}}{{3pt}}"
    note = [rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\footnotesize\raggedright {as_latex(table.note)}}}"]
    note *= bool(table.notes)
    if lines <= MOST_ROWS_IN_A_FLOAT:
        out = [r"% Needs \usepackage{booktabs}", r"\begin{table}[htbp]", caption, rf"\smallskip{setup}"]
        out += [rf"\begin{{tabular*}}{{\linewidth}}{{{columns}}}", *head, *body, r"\bottomrule", r"\end{tabular*}"]
        return "\n".join([*out, *note, r"\end{table}"])
    out = [r"% Needs \usepackage{booktabs,longtable}", rf"\begingroup{setup}\setlength{{\LTpost}}{{0pt}}"]
    out += [rf"\setlength{{\LTleft}}{{0pt}}\setlength{{\LTright}}{{0pt}}\begin{{longtable}}{{{columns}}}"]
    out += [caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot", *body]
    return "\n".join([*out, r"\end{longtable}", *note, r"\par\endgroup\bigskip"])


def _fitted(table: Table) -> tuple[str, int, list[float]]:
    """The largest type in which the table fits the line: unwrapped if that stays readable, and otherwise wrapped."""
    unwrapped = [(size, room, list(map(float, table.widths))) for size, room in SIZES.items()][:2]
    tries = unwrapped + [(size, room, shares(table, room)) for size, room in SIZES.items()][1:]
    return next((each for each in tries if sum(each[2]) + 2 * len(each[2]) <= each[1]), tries[-1])


def _key(name: str) -> str:
    return re.sub(r"[^\w+.:]+", "-", as_plain(name)).strip("-") or "-"


def macros(named: Iterable[tuple[Sequence[str], Mapping[str, str]]]) -> str:
    r"""A `\defstat` line for each statistic. Rows whose keys would be spelt alike are numbered."""
    lines, seen = [], Counter[str]()
    for path, values in named:
        seen[key := "/".join(map(_key, path))] += 1
        key += f"--{seen[key]}" * (seen[key] > 1)
        for name, text in values.items():
            column = "/" + _key(name) if name else ""
            value = r"\par ".join(as_latex(part, natbib=True) for part in text.split("\n\n"))
            lines += [rf"\defstat{{{key}{column}}}{{{value}}}"] * bool(text)
    return PREAMBLE + "\n".join(lines)
