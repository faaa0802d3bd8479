"""The code on some pages runs, and no link between pages is broken."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/mixed-models.md"])
def test_the_code_runs(page, capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)), {})
    assert "Fixed effects:" in capsys.readouterr().out


def test_every_page_is_linked_and_every_link_has_its_page():
    links = {
        page: {page.parent / name for name in re.findall(r"\]\(([\w/-]+\.md)", page.read_text(encoding="utf-8"))}
        for page in PAGES
    }
    assert [link for own in links.values() for link in own if not link.exists()] == []
    assert set(PAGES[1:]) <= links[PAGES[0]]
