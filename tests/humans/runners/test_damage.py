"""Cut and shuffled results give right rows or a PsylmError, and lose nothing in silence."""

import json
import random
import re

import pandas as pd
import pytest

import psylm
from psylm.humans.rehearsal import write_results
from tests.humans.runners.samples import ibex_lines, jspsych_csv, read, rows

RUNS = 6
FORMATS = ["ibex", "pcibex", "linger", "jspsych", "jspsych csv", "psychopy"]
# What the line of one word looks like, so that surviving words are counted without the reader.
WORD_LINES = {
    "ibex": r",DashedSentence,.*,False,",
    "pcibex": r",Controller-DashedSentence,.*,NULL$",
    "linger": r"^(\S+ ){4}\d+ \S+ \S+ \d+$",
    "jspsych": r'"psylm": "word"',
    "jspsych csv": r'^"word",.*"true",("[^"]*",){3}"[^"]*"$',
    "psychopy": r"^\d.*,True$",
}


@pytest.fixture(scope="module", params=FORMATS)
def original(request, tmp_path_factory):
    """A format, a results file's path and lines, and its rows."""
    name, folder = request.param, tmp_path_factory.mktemp("damage")
    if name == "ibex":
        lines = ibex_lines()
    else:
        texts = [(1, "a", "The nurse, None left."), (2, "b", "We paid 100 marks."), (3, "a", "It rained hard.")]
        lists = pd.DataFrame(
            [
                (1, item, "rc", item, condition, position, word, "Was it so?", "yes")
                for item, condition, text in texts
                for position, word in enumerate(text.split(), 1)
            ],
            columns=["list", "trial", "experiment", "item", "condition", "position", "word", "question", "answer"],
        )
        raw = write_results(psylm.simulate(lists, subjects=2, seed=1, accuracy=0.6), name.split()[0], folder / "raw")
        files = [raw] if raw.is_file() else sorted(path for path in raw.iterdir() if path.suffix != ".itm")
        texts = [file.read_text("utf-8-sig") for file in files]
        if name.startswith("jspsych"):
            records = [record for text in texts for record in json.loads(text)]
            lines = jspsych_csv(records) if "csv" in name else list(map(json.dumps, records))
        else:
            lines = [
                line for number, text in enumerate(texts) for line in text.splitlines()[number * (name == "psychopy") :]
            ]
    path = folder / "results.txt"
    path.write_text("\n".join([*lines, ""]), "utf-8")
    return name, path, lines, read(path)[0]


def cut(lines, chance):
    text = "\n".join([*lines, ""])
    return text[: chance.randrange(len(text))]


def cut_in_a_last_field(lines, chance):
    return "\n".join(lines[: chance.choice([n for n, line in enumerate(lines, 1) if line[0] != "#"])])[:-1]


def shuffle(lines, chance):
    return [lines[0], *chance.sample(lines[1:], len(lines) - 1)]


def shuffle_rows(lines, chance):
    body = [line for line in lines[1:] if line[0] != "#"]
    chance.shuffle(body)
    return [lines[0], *(line if line[0] == "#" else body.pop() for line in lines[1:])]


def move(lines, chance):
    line = lines.pop(chance.randrange(len(lines)))
    lines.insert(chance.randrange(len(lines)), line)
    return lines


def drop(lines, chance):
    del lines[chance.randrange(len(lines))]
    return lines


def double(lines, chance):
    place = chance.randrange(len(lines))
    return [*lines[: place + 1], *lines[place:]]


@pytest.mark.parametrize("damage", [cut, cut_in_a_last_field, shuffle, shuffle_rows, move, drop, double])
def test_right_rows_or_an_error(original, damage):
    name, path, lines, truth = original
    keys = "subject item condition position word"
    values = "rt correct question_rt"
    expected = dict(zip(rows(truth, keys), rows(truth, values), strict=True))
    for seed in range(RUNS):
        damaged = damage(list(lines), random.Random(seed))
        text = damaged if isinstance(damaged, str) else "\n".join([*damaged, ""])
        path.write_text(text, "utf-8")
        try:
            data, warned = read(path)
        except psylm.PsylmError:
            continue
        found = dict(zip(rows(data, keys), rows(data, values), strict=True))
        assert len(found) == len(data), seed
        assert len(found) >= len({line for line in text.split("\n") if re.search(WORD_LINES[name], line)}), seed
        for key, (rt, correct, question_rt) in found.items():
            assert rt == expected[key][0] or (rt is None and "line break" in warned), seed
            assert correct in (expected[key][1], None), seed
            assert question_rt in (expected[key][2], None), seed
        if damage in (shuffle, shuffle_rows, move, double):
            assert found == expected or warned, seed
        if name not in ("linger", "ibex"):  # which log no trial numbers
            assert set(rows(data, f"{keys} trial")) <= set(rows(truth, f"{keys} trial")), seed
        assert name == "ibex" or "simulated" not in text or data.simulated.all() or warned, seed
