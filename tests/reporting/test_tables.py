import re
from html.parser import HTMLParser

import docx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import psylm
from psylm.reporting import numbers
from psylm.reporting.output import parts_of
from psylm.reporting.text import as_latex, as_plain
from tests.reporting.results import AWKWARD, OTHERS, SIMULATED, result


class Cells(HTMLParser):
    """The text of each cell of a page, and the tags that it uses."""

    def __init__(self, page):
        super().__init__()
        self.cells, self.tags, self.inside = [], set(), False
        self.feed(page)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        if tag in ("td", "th"):
            self.cells.append("")
            self.inside = True

    def handle_endtag(self, tag):
        self.inside &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.inside:
            self.cells[-1] += data


def rendered(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


@pytest.mark.parametrize(
    ("p", "text"),
    [(0.0204, ".020"), (0.00099, "< .001"), (0.001, ".001"), (0.04996, ".04996"), (0.05, ".050"), (1, "> .999")],
)
def test_rounding_never_carries_p_across_the_threshold(p, text):
    assert numbers.p_value(p) == text


@pytest.mark.parametrize(
    ("value", "places", "text"),
    [(-0.001, 2, "0.00"), (-1234.5, 1, "−1,234.5"), (3e-9, 10, "3.00e−09"), (np.nan, 2, "")],
)
def test_numbers(value, places, text):
    assert numbers.number(value, places) == text


@pytest.mark.parametrize("name", SIMULATED + OTHERS)
def test_every_result_has_a_table_that_all_formats_agree_on(name):
    for part in parts_of(result(name)) or [None]:
        table = psylm.tabulate(result(name), part=part)
        cells = [as_plain(cell) for row in table.rows for cell in row if cell]
        assert table.caption and cells and not {"nan", "None"} & set(cells)
        for page in (psylm.to_html(table), rendered(psylm.to_markdown(table))):
            found = iter(Cells(page).cells)
            assert all(cell in found for cell in cells)  # in order
        lines = [line for line in psylm.to_latex(table).splitlines() if line.endswith(r" \\") and line[0] != "\\"]
        assert {len(re.findall(r"(?<!\\)&", line)) for line in lines} == {len(table.columns) - 1}
        if name in SIMULATED:
            assert "simulated" in table.caption and table.data["simulated"].all()
    assert re.search(r"\\defstat\{it/", psylm.to_macros({"it": result(name)}))


def test_a_fit_shows_its_own_numbers(trials, tmp_path):
    fit = psylm.lmer("rt ~ clause + (1 | subject)", trials)
    rows, slope = {as_plain(row[0]): row[1:] for row in psylm.tabulate(fit).rows}, fit.coefs.loc["clausehard"]
    assert rows["clause (hard − easy)"] == [
        *(f"{slope.estimate:.2f}", f"{slope.std_error:.2f}", f"[{slope.conf_low:.2f}, {slope.conf_high:.2f}]"),
        *(f"{slope.statistic:.2f}", f"{slope.df:.0f}", "< .001"),
    ]
    assert (rows["Residual SD"][0], rows["Levels of subject"][0]) == (f"{fit.sigma:.2f}", "12")
    saved = pd.read_csv(psylm.to_csv(fit, tmp_path / "fit.csv")).set_index("term")
    np.testing.assert_allclose(saved.loc[fit.coefs.index, fit.coefs.columns], fit.coefs, rtol=1e-12)


def test_models_share_a_row_only_where_the_coefficient_means_the_same(trials):
    codings = ("centred", "sum")
    fits = {name: psylm.lmer("rt ~ clause * voice + (1 | subject)", trials, contrasts=name) for name in codings}
    table = psylm.tabulate(fits)
    assert [text for text, _, _ in table.spanners] == ["", *codings]
    filled = [(bool(row[1]), bool(row[5])) for row in table.sections[0].rows]
    assert filled == [(True, True), *[(True, False)] * 3, *[(False, True)] * 3]


def test_results_of_one_kind_stack_under_their_names(trials):
    tests = [psylm.lmer(f"{y} ~ clause + (1 | subject)", trials).anova() for y in ("rt", "log(rt)")]
    table = psylm.tabulate(*tests, names=["Raw", "Log"])
    assert [section.heading for section in table.sections] == list(table.data["result"]) == ["Raw", "Log"]


def test_text_stays_text(tmp_path):
    texts = [AWKWARD, "<script>x</script>", "[1]", "नमस्ते"]
    table = psylm.tabulate(pd.DataFrame({AWKWARD: texts}), caption=AWKWARD, notes=AWKWARD)
    for page in (psylm.to_html(table), rendered(psylm.to_markdown(table))):
        assert Cells(page).cells == [AWKWARD, *texts]
        assert not Cells(page).tags & {"script", "e", "a", "code"}
    document = docx.Document(psylm.to_docx(table, tmp_path / "table.docx"))
    assert [row.cells[0].text for row in document.tables[0].rows] == [AWKWARD, *texts]
    assert document.paragraphs[1].text == AWKWARD
    path = psylm.to_csv(table, tmp_path / "table.csv")
    assert pd.read_csv(path).iloc[0, 0] == "'" + AWKWARD


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("a&b 5% x_1 #2 $3 {4}", r"a\&b 5\% x\_1 \#2 \$3 \{4\}"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("^^5c", r"\textasciicircum{}\textasciicircum{}5c"),
        ("[a] *b --", "{[}a{]} {*}b -{}-"),
        ("χ² −1\x00\n\nµV", r"\ensuremath{\chi}\textsuperscript{2} \ensuremath{-}1  \ensuremath{\mu}V"),
    ],
)
def test_latex_escapes(text, latex):
    assert as_latex(text) == latex


def test_long_tables_break_across_pages():
    assert ["longtable" in psylm.to_latex(pd.DataFrame({"n": range(rows)})) for rows in (10, 60)] == [False, True]


def test_macros_hold_the_numbers_of_the_sentences(trials):
    fit = psylm.lmer("log(rt) ~ clause + voice + (1 | subject)", trials)
    macros = dict(re.findall(r"\\defstat\{(.*?)\}\{(.*)\}", psylm.to_macros({"m": fit})))
    text = psylm.describe(fit).latex
    assert macros["m/clausehard/apa"] in text and f"about {macros['m/clausehard/size']} longer" in text
    assert macros["m/nobs"] == "192" and "m/voicepassive/size" not in macros


def test_rows_with_like_names_keep_their_own_macros():
    macros = psylm.to_macros({"t": pd.DataFrame({"name": ["a%b", "a#b"], "n": [1, 2]})})
    assert re.findall(r"\\defstat\{(.*?)\}\{(.*)\}", macros) == [("t/a-b/n", "1"), ("t/a-b--2/n", "2")]


def test_a_result_without_some_columns_is_still_a_table():
    assert len(psylm.tabulate(result("power")[["subjects", "power"]]).columns) == 2


def test_a_path_may_come_last(tmp_path):
    text = psylm.to_latex(result("anova"), str(tmp_path / "table.tex"))
    assert (tmp_path / "table.tex").read_text(encoding="utf-8") == text == psylm.to_latex(result("anova"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: psylm.to_latex(), "at least one result"),
        (lambda: psylm.to_latex(3), "not int"),
        (lambda: psylm.to_latex(result("fit"), label="a}b"), "LaTeX label"),
        (lambda: psylm.to_docx(result("fit")), "Name the file"),
        (lambda: psylm.tabulate(result("fit"), result("fit"), names=["a", "a"]), "different name"),
        (lambda: psylm.tabulate(result("fit"), result("anova")), "different columns"),
        (lambda: psylm.tabulate(result("correlate"), part="gains"), "'comparisons'"),
        (lambda: psylm.tabulate(pd.DataFrame(np.zeros((1001, 100)))), "write_table"),
        (lambda: psylm.to_macros(result("fit")), "under names"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(psylm.PsylmError, match=message):
        call()


def test_a_long_heading_within_a_latex_table_is_wrapped():
    short, long = (psylm.to_latex(result("robustness"), labels={"extraction": "gap " * n}) for n in (1, 30))
    assert r"\rlap{\parbox" in long and r"\rlap" not in short
