import gzip
import json

import pandas as pd
import pytest

import psylm
from psylm.humans.suites import read_suite
from psylm.stimuli.predictions import parse_prediction

BLIMP = [
    {
        "sentence_good": "None of it works.",
        "sentence_bad": "None of it work.",
        "one_prefix_prefix": "None of it",
        "one_prefix_word_good": " works",
        "one_prefix_word_bad": "work",
        "one_prefix_method": True,
        "two_prefix_method": False,
        "UID": "verbs",
        "linguistics_term": "agreement",
        "pairID": "0",
    },
    {
        "sentence_good": "Ann saw this red hat.",
        "sentence_bad": "Ann saw these red hat.",
        "two_prefix_prefix_good": "Ann saw this",
        "two_prefix_prefix_bad": "Ann saw these",
        "two_prefix_word": "red hat",
        "one_prefix_method": False,
        "two_prefix_method": True,
        "UID": "nouns",
        "linguistics_term": "agreement",
        "pairID": "0",
    },
]
PAIRS = (
    "template\tcondition\tgrammatical\tungrammatical\tintrusive\n"
    "agr\tpl\tcats run\tcats runs\t\n"
    "npi\tpast\ta b\tc d\te f\n"
)


def syntaxgym(**changes):
    def condition(name, *contents):
        regions = [{"region_number": number, "content": text} for number, text in enumerate(contents, 1)]
        return {"condition_name": name, "regions": regions[::-1]}

    conditions = [condition("gap", "I know what", "", " fell ."), condition("no-gap", "I know what", "it ", "fell .")]
    suite = {
        "meta": {"name": "gaps", "metric": "sum"},
        "region_meta": {"1": "start", "2": "subj", "3": "Main verb"},
        "predictions": [{"type": "formula", "formula": "[(3;%gap%) + (2;%gap%)] < (*;%no-gap%)"}],
        "items": [{"item_number": 7, "conditions": conditions}],
    }
    return json.dumps(suite | changes, indent=1)


def lines(pairs):
    return "".join(json.dumps(pair) + "\n" for pair in pairs)


def read(folder, name, text, **options):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return read_suite(folder, **options)


def texts(words):
    assert (words["position"] == words.groupby(["experiment", "item", "condition"]).cumcount() + 1).all()
    return words.groupby(["experiment", "item", "condition"], sort=False)["word"].agg(" ".join).tolist()


def predictions(words):
    return {name: design["predictions"] for name, design in words.attrs["psylm"]["design"].items()}


@pytest.mark.parametrize(
    ("method", "expected", "critical"),
    [
        ("sentence", [pair[f"sentence_{kind}"] for pair in BLIMP for kind in ("good", "bad")], []),
        ("one_prefix", ["None of it works", "None of it work"], ["works", "work"]),
        ("two_prefix", ["Ann saw this red hat", "Ann saw these red hat"], ["red", "hat"] * 2),
    ],
)
def test_blimp(tmp_path, method, expected, critical):
    words = read(tmp_path, "a.jsonl", "\ufeff" + lines(BLIMP).replace("\n", "\r\n\r\n"), method=method)
    assert texts(words) == expected
    assert words["word"][words["region"] == "critical"].tolist() == critical
    region = "critical" if critical else "*"
    assert next(iter(predictions(words).values())) == {method: f"{region}[grammatical] < {region}[ungrammatical]"}


def test_syntaxgym(tmp_path):
    words = read(tmp_path, "a.json", syntaxgym())
    assert texts(words) == ["I know what fell .", "I know what it fell ."]
    assert list(words["text"].unique()) == ["I know what fell .", "I know what it  fell ."]
    assert words["region"].tolist()[2:5] == ["start", "Main verb", "Main verb"]
    cells = parse_prediction(predictions(words)["gaps"]["1"]).cells
    assert cells == {("Main verb", "gap"), ("subj", "gap"), ("*", "no-gap")}


def test_regions_that_share_a_name_go_by_number(tmp_path):
    words = read(tmp_path, "a.json", syntaxgym(region_meta={"1": "x", "2": "np", "3": "np"}))
    assert set(words["region"]) == {"1", "2", "3"}
    assert ("3", "gap") in parse_prediction(predictions(words)["gaps"]["1"]).cells


def test_marvin_linzen(tmp_path):
    words = read(tmp_path, "pairs.tsv.gz", PAIRS.replace("template", "Template"))
    assert texts(words) == ["cats run", "cats runs", "a b", "c d", "e f"]
    assert [len(each) for each in predictions(words).values()] == [1, 3]
    assert list(words["source_condition"].unique()) == ["pl", "past"]


def test_zorro_begins_with_the_ungrammatical_line(tmp_path):
    (tmp_path / "README.txt").write_text("Not sentences")
    words = read(tmp_path, "filler-gap-object.txt.gz", "it go .\nit goes .\nwe goes .\nwe go .\n")
    assert texts(words[words["condition"] == "grammatical"]) == ["it goes .", "we go ."]
    assert words.loc[0, ["experiment", "phenomenon"]].tolist() == ["filler-gap-object", "filler-gap"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", lines(BLIMP)[:-9], "line 2, is not valid JSON"),
        ("a.jsonl", lines([BLIMP[0], {"UID": "x", "pairID": 1}]), "line 2, .* lacks the field 'sentence_good'"),
        ("a.jsonl", lines(BLIMP * 2), "verbs, item 0, condition grammatical twice"),
        ("a.jsonl", lines([BLIMP[0] | {"sentence_bad": " "}]), "condition ungrammatical has no words"),
        ("a.jsonl", lines([BLIMP[0] | {"sentence_bad": None}]), "sentence_bad must be text, not null"),
        ("a.jsonl", "[1]", "not a BLiMP pair"),
        ("a.json", syntaxgym(items=[{"item_number": 1}]), "At items.0.conditions"),
        ("a.json", syntaxgym(items=[]), "no items"),
        ("a.txt", "one .\ntwo .\nthree .", "3 sentences"),
        ("a.tsv", "template\tgood\tbad\nx\ta\tb\n", "needs a column 'grammatical'"),
        ("a.tsv", PAIRS.replace("cats runs", ""), "has no words"),
        ("a.pickle", "", "no suite"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_files(tmp_path, name, text, message):
    with pytest.raises(psylm.PsylmError, match=message):
        read(tmp_path, name, text)


def test_published_suites(data_folder):
    words = read_suite(data_folder / "syntaxgym")
    assert (words["experiment"].nunique(), words.groupby(["experiment", "item"]).ngroups) == (34, 842)
    zorro = read_suite(data_folder / "zorro" / "irregular-verb.txt.gz")
    assert zorro["item"].max() == 2000
    for method, paradigms in {"one_prefix": 5, "two_prefix": 1}.items():
        items = read_suite(data_folder / "blimp", method=method).groupby("experiment")["item"].nunique()
        pd.testing.assert_series_equal(items, pd.Series(1000, items.index[:paradigms], name="item"))
