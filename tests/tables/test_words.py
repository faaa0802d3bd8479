import numpy as np
import pandas as pd
import pytest

from psylm import PsylmError
from psylm.tables.bundled import bundled
from psylm.tables.words import (
    as_words,
    first_rows,
    group_codes,
    key_text,
    locate,
    provenance,
    require_columns,
    text_keys,
    trial_keys,
    with_columns,
    word_ids,
)


def test_keys_are_those_present_in_a_fixed_order():
    table = pd.DataFrame(columns=["condition", "rt", "item", "subject"])
    assert text_keys(table) == ["item", "condition"]
    assert trial_keys(table) == ["subject", "item", "condition"]


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_numbered_by_first_appearance(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"a": random.choice(["x", "y", None], 60), "b": random.integers(4, size=60)})
    pairs, numbers = list(zip(table.a.fillna("missing"), table.b, strict=True)), {}
    codes = group_codes(table, ["a", "b"])
    assert codes.tolist() == [numbers.setdefault(pair, len(numbers)) for pair in pairs]
    assert first_rows(codes).tolist() == [pairs.index(pair) for pair in numbers]


def test_without_keys_all_rows_are_one_group():
    assert group_codes(pd.DataFrame({"a": [1, 2]}), []).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 10], ["3", "10"]),
        ([3.0, 1.5, None], ["3", "1.5", ""]),
        (["007", "None"], ["007", "None"]),
        (pd.Categorical([2, None, 1]), ["2", "", "1"]),
        (pd.array([4, None], dtype="Int64"), ["4", ""]),
    ],
)
def test_keys_as_text(values, expected):
    assert key_text(pd.Series(values)).tolist() == expected


def test_word_ids_never_collide():
    table = pd.DataFrame({"item": ["1/2", "1", "1%2F2", "1"], "condition": ["3", "2/3", "3", "2/3"], "position": 1})
    ids = word_ids(table.set_axis([9, 7, 7, 1]))
    assert ids.index.tolist() == [9, 7, 7, 1]
    assert pd.factorize(ids)[0].tolist() == [0, 1, 2, 1]


def test_texts_become_a_word_table():
    words = as_words(["None  of\tthem", "NA"])
    assert words.to_dict("list") == {
        "item": [1, 1, 1, 2],
        "position": [1, 2, 3, 1],
        "word": ["None", "of", "them", "NA"],
        "word_id": ["1/1", "1/2", "1/3", "2/1"],
    }
    assert as_words(words) is words
    assert locate(words, 3) == "item 2, position 1"


@pytest.mark.parametrize("text", [" ", None, 3])
def test_a_text_without_words_is_refused(text):
    with pytest.raises(PsylmError, match="Text 2"):
        as_words(["Dogs ran.", text])


def test_missing_columns_and_non_tables_are_named():
    with pytest.raises(PsylmError, match=r"score needs a column 'word'.*Did you mean 'Word'"):
        require_columns(pd.DataFrame({"Word": ["a"]}), ["word"], "score")
    with pytest.raises(PsylmError, match="not list"):
        require_columns([], [], "score")


def test_columns_are_added_in_row_order_and_recorded():
    table = pd.DataFrame({"word": ["a", "b", "c"]}, index=[5, 5, 0])
    table.attrs = {"mine": 1, "psylm": {"columns": {"old": {"model": "x"}}}}
    result = with_columns(table, {"new": pd.Series([1, 2, 3])}, {"model": "y"})
    assert result.new.tolist() == [1, 2, 3]
    assert result.index.tolist() == [5, 5, 0]
    assert result.attrs == {"mine": 1, "psylm": {"columns": {"old": {"model": "x"}, "new": {"model": "y"}}}}
    assert list(table) == ["word"]
    assert provenance(table) == {"columns": {"old": {"model": "x"}}}
    with pytest.raises(PsylmError, match="already has a column 'word'"):
        with_columns(table, {"word": [1, 2, 3]})


def test_bundled_files_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (bundled("datasets") / "frank2015.toml").is_file()
