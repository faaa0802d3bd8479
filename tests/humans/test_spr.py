"""Options and checks that hold for every format."""

import pandas as pd
import pytest

import psylm
from tests.humans.runners.samples import ibex_lines, linger_lines, read, refused, rows, write


def study(lists=(1, 2, 1, 2), scale=1.0):
    """A subject for each entry of `lists`, in a Latin square of four items."""
    return pd.DataFrame(
        [
            (subject, group, "rc", item, "ab"[(item + group) % 2], n, word, scale * (300 + 7 * n + 3 * item + subject))
            for subject, group in enumerate(lists, 1)
            for item in range(1, 5)
            for n, word in enumerate(["The", "nurse", "left."], 1)
        ],
        columns=["subject", "list", "experiment", "item", "condition", "position", "word", "rt"],
    )


def test_a_clean_study_has_no_warning_and_is_not_changed():
    table = study()
    data = psylm.read_spr(table)
    pd.testing.assert_frame_equal(table, study())
    pd.testing.assert_frame_equal(data[list(table)], table)
    assert data.word_id[0] == "rc/1/a/1"


@pytest.mark.parametrize(("scale", "unit", "name"), [(0.001, "s", "seconds"), (1000, "us", "microseconds")])
def test_other_units_are_converted_aloud(scale, unit, name):
    data, warned = read(study(scale=scale))
    assert data.rt.tolist() == study().rt.tolist()
    assert f"are in {name}" in warned
    assert psylm.read_spr(study(scale=scale), unit=unit).rt.tolist() == study().rt.tolist()


def test_one_subject_in_another_unit():
    table = study()
    data, warned = read(table.assign(rt=table.rt.mask(table.subject == 3, table.rt * 1000)))
    assert data.rt.tolist() == table.rt.tolist()
    assert "subject 3 are in microseconds" in warned


def copy_subject(table):
    return table.assign(rt=table.rt.mask(table.subject == 3, table.rt - 2))


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (study([1, 1, 1, 2]), "Unbalanced lists: list 1 has 3, list 2 has 1"),
        (study([1, 1, 3, 3]), "list 2 has 0"),
        (study([2, 2, 2, 2]), "all 4 subjects saw the same one"),
        (study([2, 2, 2, 1]).drop(columns="list"), "Unbalanced lists: list 1 has 1, list 2 has 3"),
        (study().drop(index=4), "Incomplete: 1 trial, such as subject 1's trial 2"),
        (study().iloc[:-3], "Fewer trials than the others, whose median is 4: subject 4 (3)"),
        (copy_subject(study()), "subject 1 in table, subject 3 in table. Is one a copy"),
        (study().replace({"rt": {311: 0}}), "zero or negative time: 1 word"),
        (study(scale=0.1), "as when the key is held down"),
        (study().assign(word=lambda table: table.word.mask(table.index == 1, "nruse")), "several variants"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_suspicious_data_are_kept_and_reported(table, warning):
    data, warned = read(table)
    assert len(data) == len(table)
    assert warning in warned
    assert warning in "\n".join(data.attrs["psylm"]["reading"]["warnings"])


def test_conditions_become_factors_in_the_order_given():
    conditions = {"b": {"clause": "subject", "length": 1}, "a": {"clause": "object", "length": 1}}
    data = psylm.read_spr(study(), conditions=conditions)
    assert data.clause.cat.categories.tolist() == ["subject", "object"]
    assert set(rows(data, "condition clause")) == {("a", "object"), ("b", "subject")}
    assert data.attrs["psylm"]["design"] == {"rc": {"factors": {"clause": ["subject", "object"], "length": ["1"]}}}


def test_experiments_that_share_labels():
    table = pd.concat(
        [study().assign(experiment=name, rt=study().rt + n) for n, name in enumerate(["rc", "pp", "filler"])]
    )
    levels = {"a": {"clause": "subject"}, "b": {"clause": "object"}}
    assert set(psylm.read_spr(table, conditions={"rc": levels}).dropna(subset="clause").experiment) == {"rc"}
    data, warned = read(table, conditions=levels)
    assert set(data.dropna(subset="clause").experiment) == {"rc", "pp"}
    assert "applied to the experiments rc, pp alike" in warned
    assert "no levels for 'b'" in read(study(), conditions={"a": {"clause": "subject"}})[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"itme": "item"}}, "Did you mean 'item'"),
        ({"columns": ["item"]}, "must be a dict"),
        ({"keep": "age"}, "keep names 'age'"),
        ({"unit": "minutes"}, "unit must be one of"),
        ({"format": "eprime"}, "format must be one of"),
        ({"colums": {}}, "not 'colums'"),
        ({"conditions": {"a": "subject"}}, "must map each label to its levels"),
        ({"conditions": {"x": {"clause": "subject"}}}, "none of the logged conditions"),
        ({"conditions": {"RC": {"a": {"clause": "subject"}}}}, "Did you mean 'rc'"),
        ({"conditions": {"a": {"word": "noun"}}}, "already has a column 'word'"),
        ({"responses": {"F": "yes"}}, "needs responses"),
    ],
)
def test_bad_options(options, message):
    refused(study(), message, **options)


def test_bad_sources(tmp_path):
    refused(tmp_path / "absent.csv", "Cannot read")
    refused(tmp_path, "holds no results")
    refused(None, "needs a file")
    refused(write(tmp_path / "1.dat", []), "is empty")
    refused(
        [write(tmp_path / "2.dat", linger_lines(2)), write(tmp_path / "results", ibex_lines())], "different formats"
    )


def test_lists_that_were_not_logged_join_to_the_scripts_lists():
    lists = psylm.make_lists(psylm.build("relative_clauses", items=4), fillers=psylm.build("fillers", items=6))
    lists = lists.assign(list=3 - lists.list)
    truth = psylm.simulate(lists, subjects=4).sort_values(["subject", "experiment", "item", "position"])
    data = psylm.read_spr(truth[["subject", "experiment", "item", "condition", "position", "word", "rt"]])
    assert data.list.tolist() != truth.list.tolist()
    joined = psylm.join(data, lists)
    assert joined.region.astype(object).equals(truth.region.astype(object).reset_index(drop=True))
    assert joined[["list", "trial"]].equals(data[["list", "trial"]])
    data.attrs = {}  # as after a CSV file
    with pytest.raises(psylm.PsylmError, match="join to the items from before make_lists"):
        psylm.join(data, lists)
