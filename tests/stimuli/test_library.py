"""The bundled templates, as stimuli."""

import re
import tomllib
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import psylm
from psylm.stimuli.building import list_templates
from psylm.tables.bundled import bundled

LIBRARY = list_templates().set_index("name")
DESIGNS = LIBRARY.index.drop(["fillers", "practice"])
FUNCTION_WORDS = {
    *("a", "an", "the", "that", "who", "to", "of", "in", "on", "at", "for", "from", "by", "with", "his", "her"),
    *("and", "was", "were", "had", "el", "la", "las", "de"),
}


@cache
def built(name):
    return psylm.build(name, items=40)


def source(name):
    return Path(LIBRARY.loc[name, "path"]).read_text(encoding="utf-8")


def sentences(words):
    return words.groupby(["item", "condition"], sort=False).agg(
        text=("word", " ".join), question=("question", "first"), answer=("answer", "first")
    )


@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_gives_40_items_that_pass_the_checks(name):
    words = built(name)
    design = words.attrs["psylm"]["design"][name]
    assert design["citation"] and design["predictions"] and design["critical"] and "varying" in design
    assert words["item"].nunique() == 40
    assert psylm.check(words).problems["message"].tolist() == []


@pytest.mark.parametrize("name", DESIGNS)
def test_sentences_are_well_formed_and_repeat_no_content_word(name):
    words = built(name) if '"never"' in source(name) else psylm.build(name, items=150, seed=1)
    for text in " ".join(words["word"]).replace(". ", ".\n").splitlines():
        assert re.fullmatch(r"[A-Z][\w', ]+\w\.", text)
        counts = Counter(
            word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if word not in FUNCTION_WORDS
        )
        assert max(counts.values()) == 1, text


def test_relative_clauses_differ_in_order_alone_and_their_answers_are_true():
    words = psylm.build("relative_clauses", items=48)
    regions = words.groupby(["item", "condition", "region"])["word"].agg(" ".join).str.lower().unstack()
    assert regions.xs("subject", level="condition").equals(regions.xs("object", level="condition"))
    assert words.query("region == 'rc_verb'").groupby("extraction")["position"].agg(set).tolist() == [{4}, {6}]
    assert set(words.query("region == 'main_verb'")["position"]) == {9}

    asked = Counter()
    for (item, condition), trial in sentences(words).iterrows():
        head, other = regions.loc[(item, condition), ["head", "rc_noun"]]
        doer, about_clause = (
            " ".join(trial["question"].split()[1:3]),
            trial["question"].endswith((f"{head}?", f"{other}?")),
        )
        truth = other if about_clause and condition == "object" else head
        assert trial["answer"] == ("yes" if doer == truth else "no")
        asked[condition, about_clause, trial["answer"]] += 1
    assert list(asked.values()) == [12] * 8


@pytest.mark.parametrize(("name", "experiment", "most"), [("fillers", "filler", 112), ("practice", "practice", 12)])
def test_fillers_and_practice_are_balanced_at_any_even_number(name, experiment, most):
    words = psylm.build(name, items=most)
    assert set(zip(words["experiment"], words["condition"], strict=True)) == {(experiment, "-")}
    trials = sentences(words)
    assert trials["text"].is_unique and trials["question"].str.endswith("?").all()
    assert ((trials["answer"] == "yes").cumsum().to_numpy()[1::2] == range(1, most // 2 + 1)).all()


@pytest.mark.parametrize("name", [name for name in DESIGNS if "\ngrammaticality =" in source(name)])
def test_the_grammatical_form_is_the_one_that_agrees_with_its_subject(name):
    words = built(name)
    (region,) = words.attrs["psylm"]["design"][name]["critical"]
    target = words[words["region"] == region]
    number = target.get("subject_number", target.get("embedded_number", "singular"))
    singular = target["word"].str.endswith(("s", "self")) & (target["word"] != "themselves")
    assert ((singular == (number == "singular")) == (target["grammaticality"] == "grammatical")).all()


def test_no_plural_verb_doubles_as_a_past_tense():
    lexicons = tomllib.loads((bundled("templates") / "lexicons" / "predicates.toml").read_text("utf-8"))["lexicons"]
    tables = [table for table in lexicons.values() if str(table).startswith("singular | plural | rest")]
    plurals = {line.split(" | ")[1] for table in tables for line in table.splitlines()}
    assert len(plurals) > 50
    assert plurals.isdisjoint(["beat", "cost", "cut", "hit", "hurt", "let", "put", "read", "set", "shut", "spread"])


def test_spanish_adjectives_agree_with_the_article_unless_they_are_meant_not_to():
    endings = {"El": "o", "La": "a", "Los": "os", "Las": "as"}
    for (*_, violation), text in built("gender_agreement_spanish").groupby(["item", "condition", "violation"]):
        expected = endings[text["word"].iloc[0]]
        found = re.search("[oa]s?$", text.loc[text["region"] == "adjective", "word"].item())[0]
        assert (found[0] != expected[0], len(found) != len(expected)) == (violation == "gender", violation == "number")


def test_the_manual_names_every_template():
    manual = (Path(__file__).parents[2] / "docs" / "template-library.md").read_text(encoding="utf-8")
    assert [name for name in LIBRARY.index if f"`{name}`" not in manual] == []
    assert f"{len(DESIGNS)} designs" in manual
