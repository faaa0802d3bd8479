import openpyxl
import pandas as pd
import pytest

import psylm
from psylm import PsylmError
from psylm.stimuli.sheets import read_items

COLUMNS = """item,condition,head,verb,noun,verb (2),end,question,answer
1,subject,The cat that,bit,the dog,,ran.,Did it run?,Y
1,object,The cat that,,the dog,bit,ran.,Did it run?,yes
2,subject,A boy who,saw,a girl,,sang.,,
2,object,A boy who,,a girl,saw,sang.,Did he dance?,No
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="rc.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_items(tmp_path / name, **options)

    return read


def shown(words):
    """Each text as "word@region" or "word", joined by |."""
    tagged = words.word + ("@" + words.region).fillna("")
    return tagged.groupby([words.item, words.condition], sort=False).agg("|".join).tolist()


def test_a_column_for_each_region(read):
    words = read(COLUMNS)
    assert shown(words)[:2] == [
        "The@head|cat@head|that@head|bit@verb|the@noun|dog@noun|ran.@end",
        "The@head|cat@head|that@head|the@noun|dog@noun|bit@verb|ran.@end",
    ]
    assert words.query("position == 1").answer.fillna("none").tolist() == ["yes", "yes", "none", "no"]
    assert words.word_id.iloc[-1] == "rc/2/object/7"
    built = psylm.build("relative_clauses", items=2).drop(columns="extraction")
    built = built.filter(regex="^(?!dep_)")  # only a template knows its parse
    assert words.dtypes.to_dict() == built.dtypes.to_dict() and list(words) == list(built)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace("1,", "1.0,"),
        lambda text: "My items\n\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("item,condition", " Item No. , COND").replace("answer", "Correct answer"),
        lambda text: text.replace("1,object", ",object").replace("2,object", ",object"),
        lambda text: text.replace("The cat", "The \u00a0cat").replace("it run", "it  run"),
        lambda text: text.replace(
            "head,verb,noun,verb (2),end", "region:head,Region: verb,region:noun,region:verb (2),region:end"
        ),
    ],
)
def test_sheets_as_people_save_them(read, change):
    pd.testing.assert_frame_equal(read(change(COLUMNS)), read(COLUMNS))


def test_a_workbook_through_build(read, tmp_path):
    book = openpyxl.Workbook()
    for line in COLUMNS.splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
    book.save(tmp_path / "rc.xlsx")
    pd.testing.assert_frame_equal(psylm.build(tmp_path / "rc.xlsx"), read(COLUMNS))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["item\tsentence", "1\tThe dog | ran | ."], ["The@region_1|dog@region_1|ran.@region_2"]),
        (["sentence", "Dogs/ ran.", "Cats/sat."], ["Dogs@region_1|ran.@region_2", "Cats@region_1|sat.@region_2"]),
        (["sentence", "Tea and/or milk.", "None left."], ["Tea|and/or|milk.", "None|left."]),
        (["sentence\tregions", "Dogs||ran.\tnp|adverb|verb"], ["Dogs@np|ran.@verb"]),
        (["sentence", "“[np: The dog]'s [verb: gone].”"], ["“The@np|dog's@np|gone.”@verb"]),
        (["sentence", "He [sic] left at 3:30."], ["He|[sic]|left|at|3:30."]),
        (["sentence", "New_York is ___ # 1 ?"], ["New York|is|___|#|1 ?"]),
        (["item\ta\tb\tc", "1\tIf so\t, go\t."], ["If@a|so,@a|go.@b"]),
        (["item\ta\tb", "1\tNA\tnull."], ["NA@a|null.@b"]),
        (["item\ta\tb\tnotes", "1\t医生\t走了。\tcheck this"], ["医生@a|走了。@b"]),
        (["item\ta\tb\tsentence", "1\tDogs\tran.\tDogs ran."], ["Dogs@a|ran.@b"]),
        (["item\tcondition\ta\tb", "1\tx\tLook.\tGo."], ["Look.@a|Go.@b"]),
    ],
)
def test_words_and_regions(read, rows, expected):
    assert shown(read("\n".join(rows), "items.tsv")) == expected


def test_regions_as_chunks(read):
    words = read("sentence\nSo then [np: the dog] ran.", display="regions")
    assert shown(words) == ["So|then|the dog@np|ran."]
    assert words.position.tolist() == [1, 2, 3, 4]


def test_factors_and_other_columns(read):
    rows = [
        (item, kind, number, f"{kind[0]}{number[0]}", f"It {item}.", item / 10, "A")
        for item, kind in enumerate(["verbs", "verbs", "nouns", "nouns"], 1)
        for number in ("sing", "plur")
    ]
    sheet = pd.DataFrame(rows, columns=["item", "kind", "number", "condition", "sentence", "cloze", "list"])
    words = read(sheet.to_csv(index=False))
    design = {"factors": {"kind": ["verbs", "nouns"], "number": ["sing", "plur"]}, "between": ["kind"]}
    assert words.attrs["psylm"]["design"] == {"rc": design}
    assert words.number.cat.categories.tolist() == ["sing", "plur"]
    assert words.cloze.unique().tolist() == [0.1, 0.2, 0.3, 0.4] and set(words.source_list) == {"A"}
    marked = sheet.drop(columns="condition").rename(columns={"kind": "factor: kind", "number": "factor:number"})
    assert read(marked.to_csv(index=False)).condition.unique().tolist()[:2] == ["verbs_sing", "verbs_plur"]


def test_names_of_experiments_and_items(read):
    assert read("sentence\nGo.\nStay.", "Fillers.csv").word_id.tolist() == ["filler/1/-/1", "filler/2/-/1"]
    assert read("item,sentence\n01,Go.\n1,Stay.", experiment="x").word_id.tolist() == ["x/01/-/1", "x/1/-/1"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("item,condition 1,a 1,b 1,Filler 2,filler 3,practice", "rc/1/a rc/1/b filler/1/- filler/2/- practice/3/-"),
        ("experiment,item,condition e,1,filler e,1,that", "e/1/filler e/1/that"),
        ("experiment,item a,1 ,2 Fillers,1 ,2", "a/1/- a/2/- filler/1/- filler/2/-"),
    ],
)
def test_fillers_and_practice_in_the_same_sheet(read, rows, expected):
    header, *keys = rows.split()
    words = read("\n".join([f"{header},sentence", *(f"{key},Go." for key in keys)]))
    assert words.word_id.str.removesuffix("/1").tolist() == expected.split()


@pytest.mark.parametrize("name", ["words.csv", "words.parquet"])
def test_a_saved_word_table(read, tmp_path, name):
    words = read(COLUMNS)
    psylm.write_table(words, tmp_path / name)
    pd.testing.assert_frame_equal(read_items(tmp_path / name), words)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("The dog ran.\nThe cat sat.", "no column 'item'"),
        ("item,sentence", "no items below its header"),
        ("item,condition,question\n1,a,Why?", "no regions after 'condition'"),
        ("item,sentence\n1,Go.\n1,Stay.", "line 3: item 1, condition - of 'rc' is already on line 2"),
        ("item,sentence,x\n1,Go.,a\n2,,b", "line 3: item 2, .* has no words"),
        ("item,sentence,x\n,Go.,a\n2,Stay.,b", "line 2: the column 'item' is empty"),
        ("experiment,item,sentence\na,1,Go.\na,2,Sit.\n,3,Run.", "line 4: the column 'experiment' is empty"),
        ("item,condition,sentence\n1,a,Go.\n1,b,Sit.\n1,filler,Run.", "line 4: is 'filler' a condition"),
        ("item,sentence\n1,Go/on.\n2,Sit/up.\n3,Run/off.\n4,A filler.", "line 2: 3 of 4 sentences hold /"),
        ("item,sentence,answer\n1,Go.,Y", "line 2: .* but no question"),
        ("item,sentence,regions\n1,Go|on.,verb", "line 2: the sentence has 2 regions, but .* names 1"),
        ("item,sentence\n1,[a: Go on.", "line 2: mark the regions"),
        ("item,sentence\n1,[a: Go] | on.", "line 2: mark the regions"),
        ("item,Text,Stimulus\n1,Go.,Go.", "both 'Text' and 'Stimulus'"),
        ("item,condition,kind,a\n1,x,one,Go.\n2,x,one,Sit.\n1,y,two,Run.", "'kind' depends on the condition"),
        ("item,condition,cloze,a\n1,x,0.5,Go.", "'cloze' holds only numbers"),
        ("item,condition,a,todo\n1,x,Go.,\n2,x,Sit.,Reword this.", "complete before 'todo'"),
        ("item,subject,object\n1,He saw her.,She saw him.", "complete before 'object'"),
        ("item,condition,a,notes\n1,x,Go,reword", "'notes' may be a remark"),
        ("item,context,sentence\n1,It rained.,We left.", "'context' may or may not"),
        ("item,sentence,a\n1,1,We left.", "'sentence' holds only numbers"),
    ],
)
def test_mistakes_and_doubts(read, text, message):
    with pytest.raises(PsylmError, match=message):
        read(text)


def test_naming_the_columns_settles_a_doubt(read):
    text = "item,condition,kind,a\n1,x,one,Go.\n2,x,one,Sit.\n1,y,two,Run."
    assert read(text, regions=["a"]).kind.cat.categories.tolist() == ["one", "two"]
    assert read(text, factors=["kind"]).word.tolist() == ["Go.", "Sit.", "Run."]
    with pytest.raises(PsylmError, match="Did you mean 'kind'"):
        read(text, factors=["kinds"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Lee met J. Doe. He left.", "1111122"),
        ("“Why?” she asked. “No.” Then", "11123"),
        ("走了。 他 来了。", "122"),
    ],
)
def test_sentence_numbers(read, text, expected):
    assert "".join(map(str, read(f"sentence\n{text}").sentence)) == expected
