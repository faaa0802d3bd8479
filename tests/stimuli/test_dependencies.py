"""Templates that declare their dependencies."""

import pandas as pd
import pytest

import psylm
from psylm.stimuli.annotation import COLUMNS
from psylm.stimuli.building import list_templates
from psylm.theories import DLT

DECLARING = [
    name
    for name in list_templates()["name"]
    if name.startswith(("relative_clauses", "agreement_")) or name in ("center_embedding", "center_embedding_pronoun")
]
TEMPLATE = """
format = 1
[factors]
number = ["singular", "plural"]
[lexicons]
near = ["near", "next to"]
[regions]
subject = { singular = "the dog", plural = "the dogs" }
place = "{near} the gate"
verb = "ate"
rest = "a bone from Rome today"
[dependencies]
subject = { tags = "DET NOUN", relation = "nsubj", head = "verb", number = "{number}" }
place = { tags = "IN+ DT NN", relation = "nmod", head = "subject" }
verb = { tags = "VBD", relation = "root" }
rest = { tags = "DT NN obj < IN NNP nmod, RB", relation = "advmod", head = "verb" }
"""


@pytest.fixture
def built(tmp_path):
    def build(old="", new=""):
        (tmp_path / "own.toml").write_text(TEMPLATE.replace(old, new) if old else TEMPLATE)
        return psylm.build(tmp_path / "own.toml", items=2)

    return build


def test_each_word_gets_its_head(built):
    texts = built().groupby(["item", "condition"])[list(COLUMNS)].agg(" ".join)
    assert set(texts.dep_head_position) == {"2 6 5 5 2 0 8 6 10 8 6", "2 7 6 6 6 2 0 9 7 11 9 7"}
    assert "det nsubj case det nmod root det obj case nmod advmod" in set(texts.dep_relation)
    assert texts.dep_features.str.split().str[1].tolist() == ["Number=Plur", "Number=Sing"] * 2


def test_regions_displayed_whole_get_the_costs_of_their_words(built):
    chunks = psylm.score(built("format = 1", 'format = 1\ndisplay = "regions"'), DLT())
    assert chunks.integration.tolist() == psylm.by_region(psylm.score(built(), DLT())).integration.tolist()


def test_the_last_regions_may_be_left_out(built):
    words = psylm.score(built("rest = { tags", "# "), DLT()).groupby("region")[["integration", "storage"]].mean()
    assert words.loc["verb"].fillna(-1).tolist() == [2, -1]
    assert words.loc["rest"].isna().all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("IN+", "IN", "dependencies.place.tags: .* region's 4 words.* The text is: The dog next to"),
        ("IN+ DT", "IN+ DT+", "only one tag"),
        ('"VBD"', '"VDB"', "'VDB' is no Penn or universal tag"),
        ('"nsubj"', '"subj"', "dependencies.subject.relation: .* Did you mean '.subj'"),
        ('head = "subject"', 'head = "subjet"', "dependencies.place.head: .* Did you mean 'subject'"),
        (', head = "subject"', "", "either a head or"),
        ('relation = "root"', 'relation = "ccomp", head = "place"', "on itself"),
        ("place = { tags", "# ", "region 'place' needs an entry"),
        ("place = { tags", "plaice = { tags", "dependencies.plaice: there is no region"),
        ('number = "{number}"', 'number = "one"', "'one' is no number"),
        ('{ tags = "VBD"', '{ tag = "VBD"', "no such key. Did you mean 'tags'"),
        ("nmod, RB", "nmod,, RB", "tags on both sides"),
    ],
)
def test_mistakes(built, old, new, message):
    with pytest.raises(psylm.PsylmError, match=f"own.toml, .*{message}"):
        built(old, new)


@pytest.mark.parametrize("name", DECLARING)
def test_bundled_parses_reach_the_critical_regions_and_know_what_is_ungrammatical(name):
    words = psylm.build(name)
    critical = words[words.region.isin(words.attrs["psylm"]["design"][name]["critical"])]
    assert critical.dep_pos.notna().all()
    if name.startswith("agreement_"):
        words = words.assign(number=words.dep_features.str.extract(r"Number=(\w+)")[0])
        heads = words.assign(position=pd.to_numeric(words.dep_head_position)).query("dep_relation in ['nsubj', 'conj']")
        pairs = heads.merge(words, on=["item", "condition", "position"]).dropna(subset=["number_x", "number_y"])
        clash = (pairs.number_x != pairs.number_y).groupby(pairs.condition).any()
        assert clash.tolist() == clash.index.str.endswith(("_ungrammatical", "_embedded", "_main")).tolist()


def test_the_columns_pass_through_an_experiment(tmp_path):
    items = psylm.build("relative_clauses", items=4)
    lists = psylm.make_lists(items, fillers=psylm.build("fillers", items=8), seed=1)
    for runner in ("jspsych", "csv"):
        psylm.export(lists, runner, tmp_path / runner)
    shown = psylm.read_table(tmp_path / "csv" / "words.csv").query("experiment == 'relative_clauses'")
    data = psylm.join(shown.assign(subject=shown["list"]), psylm.score(items, DLT()))
    regions = psylm.by_region(data, spillover=1)
    assert "dep_head_position" not in regions  # positions are not summed
    assert regions.query("region == 'rc_verb'").groupby("condition").integration.mean().to_dict() == {
        "object": 3,
        "subject": 1,
    }


@pytest.mark.parametrize("name", [name for name in DECLARING if not name.startswith("agreement_")])
def test_every_entry_fits_its_tags(name):
    with pytest.raises(psylm.PsylmError, match="gives only") as refusal:
        psylm.build(name, items=1000)
    entries = int(str(refusal.value).split("gives only ")[1].split(":")[0])
    assert psylm.build(name, items=entries).dep_pos.notna().any()
