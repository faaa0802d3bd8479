import psylm
from tests.humans.runners.samples import ibex_lines, linger_lines, write


def test_summary(cli, tmp_path):
    for subject in range(1, 5):
        write(tmp_path / f"{subject}.dat", linger_lines(subject, 1000 if subject == 2 else 1, "ab"[subject == 4]))
    result = cli("read", tmp_path)
    text = " ".join(result.out.split())
    assert (result.code, result.err) == (0, "")
    assert "Format Linger, 4 files, 4 submissions Subjects 4 Trials 8, 2 per subject Words 24" in text
    assert "Lists 1: 3 subjects, 2: 1 subject" in text
    assert "Accuracy 50.0% of 8 questions" in text
    assert text.count("in microseconds") == text.count("Unbalanced lists") == 1


def test_options_and_output(cli, tmp_path):
    options = ["--column", "code=subject", "--condition", "src:clause=subject", "--condition", "orc:clause=object"]
    assert cli("read", write(tmp_path / "results", ibex_lines()), *options, "-o", tmp_path / "out.parquet").code == 0
    data = psylm.read_table(tmp_path / "out.parquet")
    assert set(data.subject) == {"P1", "P2"}
    assert data.clause.cat.categories.tolist() == ["subject", "object"]


def test_raw_results_are_never_overwritten(cli, tmp_path):
    file = write(tmp_path / "results.csv", ibex_lines())
    for source in file, tmp_path:
        result = cli("read", source, "-o", file)
        assert result.code == 1
        assert "not overwritten" in result.err
    assert file.read_text().splitlines() == ibex_lines()


def test_errors_have_no_traceback(cli, tmp_path):
    result = cli("read", tmp_path / "absent")
    assert (result.code, result.out) == (1, "")
    assert result.err.startswith("Error: Cannot read")
    assert "needs an equals sign" in cli("read", tmp_path, "--column", "item").err
