import pytest

import psylm
from psylm import PsylmError
from psylm.humans.rehearsal import write_results
from tests.stimuli.exports import lists_of, run_pcibex, run_psychopy

RUNNERS = ["jspsych", "pcibex", "linger", "psychopy"]
LISTS = lists_of(("The nurse, / left.", "Did she?", "yes"), ("Go.", None, None))


@pytest.fixture(scope="module")
def readers():
    data = psylm.simulate(LISTS, subjects=2, accuracy=1)
    return data.assign(rt=[301, 302, 303] * 2, question_rt=[900, 900, None] * 2)


def test_linger_rows(readers, tmp_path):
    write_results(readers.iloc[::-1], "linger", tmp_path)
    assert (tmp_path / "2.dat").read_text().splitlines() == [
        "# list: 1",
        "# simulated: true",
        "2 study 1 a 0 The_nurse, r1 301",
        "2 study 1 a 1 left. r2 302",
        "2 study 1 a ? yes 1 900",
        "2 study 2 a 0 Go. r1 303",
    ]
    assert (tmp_path / "2.itm").read_text() == "study:1:a\nstudy:2:a\n"


def test_pcibex_rows_have_the_columns_that_the_export_logs(readers, tmp_path):
    trial = run_pcibex(psylm.export(LISTS, "pcibex", tmp_path / "export"), "?subject=1")[2]
    lines = write_results(readers, "pcibex", tmp_path / "results.csv").read_text().splitlines()
    start = lines.index("# 13. subject.")
    names = [line.split(". ")[1].rstrip(".") for line in lines[start : start + 11]]
    assert names == [*trial["logged"], "simulated", "Comments"]
    cells = next(line for line in lines if "DashedSentence" in line).split(",")
    assert cells[9:11] == ["1", "The nurse%2C"]
    assert cells[12:-1] == [*trial["logged"].values(), "true", "301", "0", "The nurse%2C left."]


def test_psychopy_files_have_the_columns_that_the_script_writes(readers, tmp_path):
    run_psychopy(psylm.export(LISTS, "psychopy", tmp_path / "export"), 1, 1)
    real = psylm.read_table(next(tmp_path.glob("export/data/*.csv")))
    simulated = psylm.read_table(next(write_results(readers, "psychopy", tmp_path / "results").iterdir()))
    assert list(simulated) == [*real, "simulated"]


@pytest.mark.parametrize("runner", RUNNERS)
def test_nothing_is_overwritten_or_mixed_in(runner, readers, tmp_path):
    (tmp_path / "9.dat").write_text("collected")
    for path in (tmp_path, tmp_path / "9.dat"):
        with pytest.raises(PsylmError, match="already there"):
            write_results(readers, runner, path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("9.dat", "collected")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="simulated"), "only simulated readers"),
        (lambda data: data.assign(simulated=data.subject == 1), "only simulated readers"),
        (lambda data: data.assign(rt=data.rt.mask(data.item == 2)), "missing at or before subject 1.* item 2"),
        (lambda data: data.iloc[1:], "missing at or before subject 1.* position 2"),
        (lambda data: data.assign(subject=data.subject.map("../{}".format)), "cannot name a file"),
        (lambda data: data.assign(word=data.word.mask(data.subject == 2, "a_b")), "item 1.* '_'"),
        (lambda data: data.assign(condition="two words"), "item 1.* ' '"),
    ],
)
def test_what_no_runner_would_have_logged_is_refused(change, message, readers, tmp_path):
    with pytest.raises(PsylmError, match=message):
        write_results(change(readers), "linger", tmp_path / "results")
    assert not list(tmp_path.iterdir())
