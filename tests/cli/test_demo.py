import re


def test_the_demo_writes_a_self_contained_report_that_recovers_its_effect(cli, tmp_path):
    done = cli("demo", tmp_path / "new")
    assert done.code == 0 and "simulated" in done.out and "Scoring with gpt2" in done.err
    page = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert "The readers in this report are simulated" in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    estimate, error = map(float, re.search(r"<td>surprisal<td>([\d.]+)<td>([\d.]+)", page).groups())
    assert abs(estimate - 4) < 3 * error < 2


def test_the_demo_replaces_no_file_of_the_users(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "not written by psylm" in cli("demo", tmp_path).err
    assert (tmp_path / "report.html").read_text() == "mine"
