import numpy as np
import pandas as pd
import pytest

import psylm
from psylm import PsylmError, PsylmWarning, by_region, by_trial, join
from psylm.tables.plausibility import lag_profile
from tests.tables.studies import items, readers

KEYS = ["experiment", "item", "condition", "position"]


def looked_up(human, column):
    values = {tuple(row[KEYS]): row[column] for _, row in items().iterrows()}
    return [values.get(tuple(row[KEYS]), np.nan) for _, row in human.iterrows()]


@pytest.mark.parametrize("seed", range(3))
def test_every_row_gets_its_own_word(seed):
    human = readers().sample(frac=1, random_state=seed).rename(index=lambda row: row // 2)
    human.attrs = {"mine": 1, "psylm": {"columns": {"rt": {"runner": "toy"}}}}
    before = human.copy()
    data = join(human, items().sample(frac=1, random_state=seed))
    pd.testing.assert_frame_equal(data[list(human)], before)
    pd.testing.assert_frame_equal(human, before)
    assert data.surprisal.tolist() == looked_up(human, "surprisal")
    assert data.extraction.cat.categories.tolist() == ["subject", "object"]
    assert data.attrs == {"mine": 1, "psylm": {"columns": {"surprisal": {"model": "toy"}, "rt": {"runner": "toy"}}}}


@pytest.mark.parametrize("dtype", ["str", float, "Int64", "category", object])
def test_keys_are_compared_as_text(dtype):
    human = readers().astype({"item": dtype, "position": dtype})
    assert join(human, items()).surprisal.tolist() == looked_up(readers(), "surprisal")


def test_keys_are_not_run_together():
    words = pd.DataFrame({"item": [1, 11], "condition": [11, 1], "norm": [0.1, 0.2]})
    assert join(pd.DataFrame({"item": [11], "condition": [1]}), words).norm.tolist() == [0.2]


@pytest.mark.parametrize(
    "key",
    [
        lambda data: data.drop(columns=["experiment", "word"]),
        lambda data: data.rename(columns={"condition": "extraction"}),
        lambda data: data.assign(word_id=looked_up(data, "word_id")).drop(columns=KEYS),
    ],
)
def test_other_ways_to_name_a_word(key):
    assert join(key(readers()), items()).surprisal.tolist() == looked_up(readers(), "surprisal")


def test_a_factor_logged_as_text_takes_the_order_of_the_items():
    data = join(readers().assign(extraction=lambda data: data.condition, region=np.nan), items())
    assert data.extraction.cat.categories.tolist() == ["subject", "object"]
    assert data.extraction.tolist() == data.condition.tolist()
    assert data.region.tolist() == looked_up(data, "region")


def test_lists_share_their_fillers():
    lists = pd.concat([items().assign(list=1, order="early"), items().assign(list=2, order="late")])
    data = join(readers().assign(list=lambda data: data.subject.map({"s1": 1, "s2": 2, "s3": 1, "s4": 2})), lists)
    assert data.order.tolist() == data.list.map({1: "early", 2: "late"}).tolist()


def test_regions_trials_and_norms_join_too():
    data = join(readers(), items())
    for collapse in (by_trial, lambda table: by_region(table, spillover=1)):
        joined = join(collapse(data.drop(columns="surprisal")), collapse(items()))
        assert joined.surprisal.tolist() == pytest.approx(collapse(data).surprisal.tolist())
    norms = pd.DataFrame({"item": [2, 1], "plausibility": [6.0, 3.0]})
    assert join(data, norms).plausibility.tolist() == (data.item * 3).tolist()


def test_practice_gets_missing_values_and_is_reported():
    practice = readers().head(7).assign(experiment="practice", word="Ready", extraction="none", trial=0)
    human = pd.concat([practice, readers()])
    with pytest.warns(PsylmWarning, match="lack the experiment practice, whose 7 rows"):
        data = join(human, items().assign(critical=True))
    np.testing.assert_array_equal(data.surprisal, looked_up(human, "surprisal"))
    assert data.critical.isna().sum() == 7
    assert data.extraction.tolist() == ["none"] * 7 + readers().condition.tolist()


def changed(column, old, new):
    return lambda data: data.assign(**{column: data[column].replace(old, new)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (changed("item", 2, 3), "24 of 52 rows have no match.*no item '3' for experiment rc. They have 1, 2"),
        (changed("condition", "object", "Object"), "Did you mean 'object'"),
        (changed("experiment", "rc", "other"), "no experiment 'other'"),
        (lambda data: data.assign(experiment=data.experiment.mask(data.item == 2, "RC")), "Did you mean 'rc'"),
        (lambda data: data.assign(experiment=data.experiment.mask(data.item == 2)), "no experiment ''"),
        (lambda data: data.drop(columns="condition"), "ambiguous.*2 rows.*Add 'condition'"),
        (lambda data: data.drop(columns="position"), "ambiguous.*Add 'position'"),
        (lambda data: data[["subject", "rt"]], "share none of the keys"),
        (changed("word", "vet", "doctor"), "'word' in 4 of 52 rows:\n.*position 5: 'doctor', but the items have 'vet'"),
        (changed("word", "left.", "left"), "only in punctuation"),
        (lambda data: data.assign(region="verb"), "disagree about 'region'"),
        (lambda data: data.assign(surprisal=1.0), "Drop or rename 'surprisal'"),
        (lambda data: data.assign(position=data.position - 1), "shifted by one position.*one position later"),
        (lambda data: data.assign(position=data.position + 1), "shifted by one position.*one position earlier"),
        (lambda data: data.assign(position=data.position - 1).drop(columns="word"), "count from 0"),
        (lambda data: data.assign(position=data.position + (data.position > 3) * (data.item == 1)), "shifted"),
    ],
)
def test_what_does_not_fit_is_refused(spoil, message):
    with pytest.raises(PsylmError, match=message):
        join(spoil(readers()), items())


def test_duplicate_items_are_refused():
    with pytest.raises(PsylmError, match="2 rows for experiment rc, item 1, condition subject, position 1"):
        join(readers(), pd.concat([items(), items().head(1)]))


@pytest.mark.parametrize("lacking", ["experiment", "condition"])
def test_a_key_that_the_items_lack_cannot_be_ignored(lacking):
    words = items().query("condition == 'object'").drop(columns=lacking)
    human = readers() if lacking == "condition" else readers().query("condition == 'object'")
    human = pd.concat([human, human.assign(experiment="practice")]) if lacking == "experiment" else human
    with pytest.raises(PsylmError, match=f"more than one {lacking}"):
        join(human.drop(columns="word"), words)


def test_invisible_differences_between_words_are_none():
    words = pd.DataFrame({"position": [1, 2], "word": ["the café", "1990"], "n": [1, 2]})
    assert join(pd.DataFrame({"position": [1, 2], "word": ["the\u00a0cafe\u0301 ", 1990]}), words).n.tolist() == [1, 2]


def test_variants_stop_the_join_unless_excluded():
    human = readers()
    human.loc[(human.subject == "s3") & (human.word == "nurse"), "word"] = "nurce"
    with pytest.raises(PsylmError, match=r"'nurse' \(subject s1\) or 'nurce' \(subject s3\)"):
        join(human, items())
    with pytest.warns(PsylmWarning, match="7 rows"):
        data = join(human, items(), variants="exclude")
    assert data.surprisal.isna().tolist() == ((human.subject == "s3") & (human.item == 1)).tolist()
    with pytest.raises(PsylmError, match="'Anne', but the items have 'Ann'"):
        join(human.replace("Ann", "Anne"), items(), variants="exclude")
    with pytest.raises(PsylmError, match="several variants"):
        join(human, items().drop(columns="word"))


def test_a_variant_with_one_more_word_can_be_excluded():
    human = readers()
    longer = (human.subject == "s3") & (human.item == 1)
    human.loc[longer, "position"] += 1
    human = pd.concat([human, human[longer].head(1).assign(position=1, word="Today")])
    with pytest.raises(PsylmError, match=r"shifted by one position.*subject s3"):
        join(human, items())
    with pytest.warns(PsylmWarning, match="8 rows"):
        assert join(human, items(), variants="exclude").surprisal.isna().tolist() == [*longer, True]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.assign(rt=data.rt / 1000), "looks like seconds"),
        (
            lambda data: data.assign(rt=data.rt.mask(data.subject == "s2", data.rt * 1000)),
            "microseconds for subject s2 ",
        ),
        (lambda data: pd.concat([data, data.tail(6)]), "6 rows repeat.*subject s4"),
        (lambda data: data.iloc[:-2], "1 of 8 trials lack some of their words, first subject s4"),
    ],
)
def test_doubtful_data_are_pointed_out(spoil, message):
    with pytest.warns(PsylmWarning, match=message):
        join(spoil(readers()), items())


def test_no_rows():
    assert list(join(readers().head(0), items()).surprisal) == []
    with pytest.raises(PsylmError, match="no match"):
        join(readers(), items().head(0))


def story(shift, spillover=4):
    random = np.random.default_rng(2)
    lengths = pd.Series(random.integers(1, 11, 800))
    words = pd.DataFrame({"item": 1, "position": lengths.index + 1, "word": ["x" * n for n in lengths]})
    rt = 300 + 8 * lengths + spillover * lengths.shift() + random.normal(0, 30, 800)
    return words.assign(subject=1, rt=rt.shift(shift)), words


def test_the_lag_profile_is_ordinary_least_squares():
    from statsmodels.api import OLS, add_constant

    human, _ = story(0)
    lagged = pd.concat([human.word.str.len().shift(lag) for lag in (-1, 0, 1, 2)], axis=1, keys=range(4))
    reference = OLS(human.rt, add_constant(lagged), missing="drop").fit()
    profile = lag_profile(human.sample(frac=1, random_state=0))
    assert profile.estimate.tolist() == pytest.approx(reference.params.tolist()[1:])
    assert profile.statistic.tolist() == pytest.approx(reference.tvalues.tolist()[1:])


def test_times_that_are_shifted_against_their_words_are_pointed_out():
    assert len(join(*story(0))) == len(join(*story(0, spillover=12))) == 800
    for shift, side in ((-1, "early"), (1, "late")):
        with pytest.warns(PsylmWarning, match=f"look shifted: each seems to stand one word too {side}"):
            join(*story(shift, spillover=3))


def test_an_effect_of_the_design_is_not_taken_for_a_shift():
    random = np.random.default_rng(3)
    words = pd.MultiIndex.from_product([range(40), ["a", "b"], range(1, 9)], names=KEYS[1:]).to_frame(index=False)
    words["word"] = ["x" * n for n in random.integers(2, 6, len(words)) + 6 * (words.position == 6)]
    human = words.assign(subject=1, rt=random.normal(350, 20, len(words)) + 100 * (words.position == 5))
    assert lag_profile(human).statistic[-1] > 10
    assert len(join(human, words)) == len(words)


def test_natural_stories_shown_and_annotated_words_differ(data_folder):
    lines = (data_folder / "natural_stories" / "words.tsv").read_text().splitlines()
    rows = [(*key.split(".")[:2], word) for key, word in (line.split("\t") for line in lines) if key.endswith("whole")]
    annotated = pd.DataFrame(rows, columns=["item", "position", "word"])
    annotated["word"] = annotated.word.str.replace(" ", "")
    with pytest.raises(PsylmError, match="item 2, position 749: 'peaked', but the items have 'peeked'"):
        join(psylm.load_dataset("natural_stories"), annotated)
