import re

import psylm


def test_the_demo_writes_a_self_contained_report_that_recovers_its_effect(cli, tmp_path):
    done = cli("demo", tmp_path / "new", "--seed", 2)
    assert done.code == 0 and "simulated" in done.out and "Scoring with gpt2" in done.err
    page = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert "The readers in this report are simulated" in page and "Seeds: study 2." in page
    assert "Reading times and surprisal by region" in page and "RC verb" in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#part"}
    slope = psylm.read_table(tmp_path / "new" / "tables" / "surprisal.csv").set_index("term").loc["surprisal"]
    assert abs(slope.estimate - 4) < 3 * slope.std_error < 2


def test_the_demo_replaces_no_file_of_the_users(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    done = cli("demo", tmp_path)
    assert "psylm did not write" in done.err and "Scoring" not in done.err
    assert (tmp_path / "report.html").read_text() == "mine"
