"""Small results files in each runner's format, with invented readers."""

import json
import warnings

import pandas as pd
import pytest

import psylm

COMMON = [
    *("Time results were received", "MD5 hash of participant's IP address", "Controller name"),
    *("Item number", "Element number", "Type", "Group"),
]
WORD = ["Word number", "Word", "Reading time", "Newline?", "Sentence (or sentence MD5)"]
QUESTION = [
    "Question (NULL if none)",
    "Answer",
    "Whether or not answer was correct (NULL if N/A)",
    "Time taken to answer",
]
PENN = ["PennElementType", "PennElementName", "Parameter", "Value", "EventTime"]
MACHINE = "ab" * 16


def header(names, first=1):
    return [f"# {number}. {name}{'' if name[-1] == '?' else '.'}" for number, name in enumerate(names, first)]


def opening(time):
    return ["#", f"# Results on {time} UTC.", "# USER AGENT: Firefox", "# Design number was non-random = 4", "#"]


def ibex_session(time, trials, machine=MACHINE):
    """One submission from (entry, type, group, sentence, correct). Its times start from the last digits of `time`."""
    lines = [*opening(time), "# Columns below this comment are as follows:"]
    lines += [
        *header([*COMMON, "Field name", "Field value"]),
        f"{time},{machine},Form,0,0,intro,NULL,code,P{time % 100}",
    ]
    for order, (entry, label, group, sentence, correct) in enumerate(trials):
        start = f"{time},{machine},%s,{entry},%d,{label},{group}"
        text = sentence.replace(",", "%2C")
        lines += header(COMMON + WORD)
        for number, word in enumerate(text.split(), 1):
            rt = 300 + time % 100 + 10 * number + 100 * order
            lines.append(f"{start % ('DashedSentence', 0)},{number},{word},{rt},False,{text}")
        if correct is not None:
            answer = "NULL" if correct == "NULL" else "Yes"
            lines += [*header(COMMON + QUESTION), f"{start % ('Question', 1)},Was it so?,{answer},{correct},1530"]
    return lines


TRIALS = [
    (7, "orc", 2, 'The nurse, "who left room #4, paid 100%25.', 1),
    (2, "filler", "NULL", "None of NA null", None),
    (4, "src", 1, "The cook slept well.", 0),
]


def ibex_lines():
    second = [(6, "src", 2, "The nurse paid twice.", "NULL"), (5, "orc", 1, "The cook we met slept.", 1)]
    return ibex_session(1700000001, TRIALS) + ibex_session(1700000902, second)


def pcibex_lines(time=1700000001, logged=(("item", "3"), ("condition", "orc")), events=(), words="The nurse left."):
    """One submission of one trial, with the Farm's headers, which restate only what changes."""
    names, values = [name for name, _ in logged], ",".join(value for _, value in logged)
    start, extra = f"{time},{MACHINE},PennController,9,0,trial,NULL", 13 + len(logged)
    lines = [*opening(time), *header([*COMMON, *PENN, *names, "Comments"])]
    lines += [f"{start},PennController,8,_Trial_,Start,1000,{values},NULL", *header([*WORD[2:], "Comments"], extra)]
    lines += [
        f"{start},Controller-OurSentence,s,{number},{word},2000,{values},{300 + time % 100 + number},0,{words},NULL"
        for number, word in enumerate(words.split(), 1)
    ]
    lines += [*header(["Comments"], extra), *(f"{start},{event},2500,{values},NULL" for event in events)]
    return [*lines, f"{start},PennController,8,_Trial_,End,3000,{values},NULL"]


def linger_lines(subject=1, scale=1, condition="a", items=(1, 2)):
    lines = []
    for item in items:
        start = f"{subject} rc {item} {condition}"
        words = enumerate(["The_nurse head", "None -", '"left. verb'])
        lines += [f"{start} {n} {word} {(300 + 10 * n + item + subject) * scale}" for n, word in words]
        lines.append(f"{start} ? Y {item % 2} {1500 * scale}")
    return lines


def numbered(records):
    return [
        {"trial_type": "html-keyboard-response", **record, "trial_index": index, "time_elapsed": 400 * index}
        for index, record in enumerate(records)
    ]


def jspsych_records(offset=0, **everywhere):
    """An author's own fields, one trial a word."""
    records = [{"rt": 900, "stimulus": "Welcome", "response": " "}]
    for item, sentence in (1, "The nurse left."), (2, "None null 007"):
        records.append({"rt": 500, "stimulus": "___", "response": " ", "itemID": item})
        for number, word in enumerate(sentence.split(), 1):
            rt = 300 + offset + 10 * number + item
            records.append({"rt": rt, "response": " ", "itemID": item, "presented_word": word, "regionNumber": number})
        records.append({"rt": 1200 + item, "response": "f", "itemID": item, "correct": item == 1})
    return numbered([record | everywhere for record in records])


def jspsych_csv(records):
    def cell(value):
        return '"' + (value if isinstance(value, str) else json.dumps(value)).replace('"', '""') + '"'

    names = list(dict.fromkeys(name for record in records for name in record))
    return [",".join(map(cell, row)) for row in [names, *([r.get(name, "") for name in names] for r in records)]]


def write(path, lines, **options):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), **{"encoding": "utf-8", **options})
    return path


def read(source, **options):
    """The result, and its warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", psylm.PsylmWarning)
        data = psylm.read_spr(source, **options)
    return data, "\n".join(str(warning.message) for warning in caught)


def refused(source, message, **options):
    with pytest.raises(psylm.PsylmError, match=message):
        read(source, **options)


def rows(data, names, *, per="word"):
    """Some columns as tuples, with None for missing."""
    table = data.drop_duplicates(["subject", "trial"]) if per == "trial" else data
    return [
        tuple(None if pd.isna(cell) else cell for cell in row) for row in table[names.split()].astype(object).values
    ]
