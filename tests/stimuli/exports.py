"""Lists to export, and what each runner would show of an export, worked out from the exported files alone."""

import html
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import pytest

import psylm

STAND_INS = Path(__file__).parent / "stand_ins"
COLUMNS = ["list", "trial", "experiment", "item", "condition", "position", "word", "region", "question", "answer"]


def lists_of(*texts, experiment="study", condition="a"):
    """One list from (words, question, answer); "/" divides the words of a text that has it between spaces."""
    rows = [
        (1, item, experiment, item, condition, position, word, f"r{position}", question, answer)
        for item, (words, question, answer) in enumerate(texts, 1)
        for position, word in enumerate(words.split(" / ") if " / " in words else words.split(" "), 1)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def study(items=4, fillers=5, lists=None):
    return psylm.make_lists(
        psylm.build("relative_clauses", items=items),
        fillers=psylm.build("fillers", items=fillers),
        practice=psylm.build("practice", items=2),
        lists=lists,
        seed=3,
    )


def awkward():
    """Texts that every runner can show, and that trip up a careless writer or reader."""
    lists = lists_of(
        ('# None of "the 007 NA, null 50% #4 =1+1 nan."', "Was it <b>Tom</b> & Jerry's, then?", "oui"),
        ("The old nurse, / {who} / $we [met] / a\\b / left.", None, None),
        ("那位 / 护士 / 走了。", "她走了吗？", "non"),
        ("1,5 / 2.0 / TRUE / -x / '=a / é", "None", "non"),
    )
    return lists.assign(region=lists.region.where(lists.position != 2))


def plain(table, columns=COLUMNS):
    """Rows as tuples of text, so that tables compare whatever their dtypes."""

    def text(value):
        return "" if pd.isna(value) else str(int(value) if isinstance(value, float) and value % 1 == 0 else value)

    return [tuple(map(text, row)) for row in table[columns].itertuples(index=False)]


def _run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    return subprocess.run([program, *map(str, arguments)], check=True, capture_output=True, encoding="utf-8").stdout


def run_pcibex(folder, query="", counter=0):
    return json.loads(_run("node", STAND_INS / "pcibex.js", folder / "data_includes" / "main.js", query, counter))


def run_linger(folder, subject, done=0):
    return [line.split("\t") for line in _run("tclsh", STAND_INS / "linger.tcl", folder, subject, done).splitlines()]


def run_psychopy(folder, *arguments, presses=None):
    """Run the script on a stand-in for PsychoPy whose reader takes the first key offered, after 321.5 ms."""
    screens, drawn = [], []

    def stimulus(window, text, *_, **__):
        return SimpleNamespace(boundingBox=(40, 20), draw=lambda: drawn.extend([text] * isinstance(text, str)))

    def wait_keys(keyList, **_):
        screens.append(drawn.copy())
        drawn.clear()
        return [SimpleNamespace(name="escape" if len(screens) == presses else keyList[0], rt=0.3215)]

    psychopy = mock.Mock()
    psychopy.core.quit = sys.exit
    psychopy.visual.Window().clientSize = (1280, 720)
    psychopy.visual.TextStim = psychopy.visual.Rect = stimulus
    psychopy.hardware.keyboard.Keyboard().waitKeys = wait_keys
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setitem(sys.modules, "psychopy", psychopy)
        patch.setitem(sys.modules, "psychopy.hardware", psychopy.hardware)
        patch.setattr(sys, "argv", ["experiment.py", *map(str, arguments)])
        runpy.run_path(str(folder / "experiment.py"), run_name="__main__")
    return SimpleNamespace(screens=screens, error=stop.value.code)


def _jspsych_trials(folder, number):
    plan = json.loads((folder / "lists.js").read_text().removeprefix("const PLAN = ").rstrip(";\n"))
    for trial, index, *_ in plan["lists"][str(number)]:
        yield {**plan["texts"][index], "list": number, "trial": trial}


def _pcibex_trials(folder, number):
    for trial in run_pcibex(folder, counter=number - 1):
        if trial["label"] == "trial":
            logged = trial["logged"]
            shown = dict(
                e["options"] for e in trial["elements"] if e["type"] == "Controller" and "log" in e["commands"]
            )
            asked = shown.get("Question")
            question, answer = (html.unescape(asked["q"]), asked["as"][asked["hasCorrect"]][1]) if asked else ("", "")
            assert (question, answer) == (logged["question"], logged["answer"])
            yield {**logged, "words": shown["DashedSentence"]["s"], "regions": logged["regions"].split("|")}


def _linger_trials(folder, number):
    texts = {}
    for entry in ("\n" + (folder / "items").read_text("utf-8")).split("\n#")[1:]:
        header, line, *asked = entry.strip().split("\n")
        assert line[0] not in "#?!*%"
        blocks = [block.partition("@") for block in line.removeprefix("\\").replace("|", " ").split()]
        question, _, answer = asked[0].removeprefix("? ").rpartition(" ") if asked else ("", "", "")
        texts[":".join(header.split())] = {
            **dict(zip(("experiment", "item", "condition"), header.split(), strict=True)),
            "words": [word.replace("_", " ") for word, _, _ in blocks],
            "regions": [tag for _, _, tag in blocks],
            "question": question,
            "answer": answer,
        }
    lines = run_linger(folder, number)
    [name] = [line[0].removeprefix("# list: ") for line in lines if line[0].startswith("#")]
    for trial, item in enumerate((line[1] for line in lines if line[0] == "item"), 1):
        yield {**texts[item], "list": name, "trial": trial}


def _psychopy_trials(folder, number):
    run_psychopy(folder, f"check{number}", number)
    [path] = folder.glob(f"data/check{number}_*.csv")
    rows = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for _, words in rows.groupby("trial", sort=False):
        unescaped = words.word.str.replace(r"^'(?='*[=+@-])", "", regex=True)
        yield {**words.iloc[0], "words": unescaped.tolist(), "regions": words.region.tolist()}


def shown_lists(runner, folder, count):
    """The word table that the first `count` participants would see."""
    trials_of = {"jspsych": _jspsych_trials, "pcibex": _pcibex_trials, "linger": _linger_trials}
    rows = [
        {**trial, "position": position, "word": word, "region": region}
        for number in range(1, count + 1)
        for trial in trials_of.get(runner, _psychopy_trials)(folder, number)
        for position, (word, region) in enumerate(zip(trial["words"], trial["regions"], strict=True), 1)
    ]
    return pd.DataFrame(rows)[COLUMNS].replace("", None).astype({"list": int, "trial": int})
