import numpy as np
import pandas as pd
import pytest

from psylm import PsylmError, PsylmWarning
from psylm.tables.texts import collect_texts
from tests.tables.studies import items, readers

KEYS = ["experiment", "item", "condition", "position"]


@pytest.mark.parametrize("seed", range(4))
def test_each_word_is_collected_once_whatever_the_row_order(seed):
    data = readers().sample(frac=1, random_state=seed)
    texts = collect_texts(data)
    expected = items().sort_values(KEYS, ignore_index=True)[[*KEYS, "word"]]
    pd.testing.assert_frame_equal(texts.words, expected)
    assert texts.starts.tolist() == [0, 7, 14, 20, 26]
    assert texts.words.iloc[texts.rows].to_numpy().tolist() == data[[*KEYS, "word"]].to_numpy().tolist()


def test_positions_given_as_text_sort_as_numbers():
    table = pd.DataFrame({"position": ["10", "9", "1"], "word": ["c", "b", 1990]})
    assert collect_texts(table).words.word.tolist() == ["1990", "b", "c"]


def misspelt():
    data = readers()
    data.loc[(data.subject == "s3") & (data.word == "nurse"), "word"] = "nurce"
    return data


def test_variants_are_listed_with_who_saw_them():
    with pytest.raises(PsylmError, match=r"item 1, condition object, position 2: 'nurse' \(subject s1\) or 'nurce'"):
        collect_texts(misspelt())


def test_variants_can_be_excluded():
    data = misspelt()
    with pytest.warns(PsylmWarning, match="14 rows"):
        texts = collect_texts(data, variants="exclude")
    assert len(texts.words) == 19
    assert ((texts.rows < 0) == ((data.item == 1) & (data.condition == "object"))).all()
    assert np.isnan(np.asarray(texts.spread(np.ones(19)))).sum() == 14


def test_the_whole_text_may_be_missing_in_some_rows_but_must_not_vary():
    table = pd.DataFrame({"subject": [1, 2], "position": 2, "word": "ran.", "text": [None, "Dogs ran."]})
    assert collect_texts(table).words.text.tolist() == ["Dogs ran."]
    with pytest.raises(PsylmError, match=r"'Cats ran.' .* or 'Dogs ran.'"):
        collect_texts(table.assign(text=["Cats ran.", "Dogs ran."]))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("word", None, "position 2 is empty.*read_table"),
        ("word", " ", "is empty"),
        ("position", 0, "count from 1"),
        ("position", 1.5, "whole numbers"),
        ("position", None, "whole numbers"),
        ("position", "?", "position \\?"),
    ],
)
def test_bad_rows_are_located(column, value, message):
    table = {"position": [1, 2], "word": ["a", "b"]}
    table[column][1] = value
    with pytest.raises(PsylmError, match=message):
        collect_texts(pd.DataFrame(table))
