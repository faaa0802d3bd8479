"""The bundled manifests, against the published figures and the files' own numbers."""

import functools
import re

import numpy as np
import pandas as pd
import pytest

import psylm
from psylm import PsylmError, PsylmWarning
from psylm.humans import catalogue
from psylm.humans.catalogue import describe_dataset
from psylm.humans.manifests import bundled_names, read_manifest
from psylm.tables.plausibility import lag_profile
from psylm.tables.texts import collect_texts


@pytest.fixture
def load(data_folder, monkeypatch):
    read_once = functools.cache(psylm.read_table)  # the parts of a data set may share a file that is slow to parse
    monkeypatch.setattr(catalogue, "read_table", lambda path, **options: read_once(path, **options).copy())

    def load_present(name, part=None):
        manifest = read_manifest(name)
        for file in manifest.matching(manifest.part(part).files):
            assert (data_folder / name / file).exists(), "these tests download nothing"
        return psylm.load_dataset(name, part)

    return load_present


@pytest.mark.parametrize("name", bundled_names())
def test_manifests_pin_a_commit_and_name_only_their_own_files(name):
    manifest = read_manifest(name)
    assert all(re.match(r"https://.*/[0-9a-f]{40}/", address) for address in manifest.files)
    assert all(manifest.matching(part.files) or part.rows for part in manifest.parts.values())
    assert manifest.licence.split()[0] in describe_dataset(name)


def test_addresses_and_checksums_are_the_recorded_ones(data_folder):
    recorded = {
        (row.dataset, row.file): (row.url, row.sha256)
        for row in psylm.read_table(data_folder / "sources.tsv").itertuples()
    }
    for name in bundled_names():
        for file, source in read_manifest(name).sources.items():
            assert source == recorded[name, file]
    assert len(read_manifest("blimp").members) == 67


@pytest.mark.parametrize(
    ("name", "part", "message"),
    [
        ("frank2016", None, "Did you mean 'frank2015'"),
        ("frank2015", "eyetracking", "Did you mean 'eye_tracking'"),
        ("frank2015", ["n400", "eye_tracking"], "no part"),
        ("blimp", ["npi_present_1", "npi_present_3"], "no part 'npi_present_3'"),
    ],
)
def test_unknown_names(name, part, message):
    with pytest.raises(PsylmError, match=message):
        psylm.load_dataset(name, part)


def test_frank2015_gives_the_table_of_the_reference_fit(load, data_folder, reference_folder):
    data = load("frank2015")
    reference = pd.read_csv(data_folder / "mixed" / "frank_n400.csv.gz")
    kept = data.dropna(subset="n400").rename(columns={"source_item": "token"})
    assert (len(data), len(kept), data.subject.nunique(), data.item.nunique()) == (46344, 32033, 24, 205)
    columns = reference.columns.drop("surprisal")
    np.testing.assert_allclose(kept[columns], reference[columns], rtol=0, atol=5.1e-6)  # it has five decimals
    assert (data.excluded.isna() == data.n400.notna()).all()
    assert data.n400_raw[data.excluded == "rejected word"].notna().all()
    assert data.groupby("subject").trial.max().eq(205).all()
    words = pd.read_csv(reference_folder / "gpt2_frank2015.csv", keep_default_na=False)
    assert collect_texts(data).words.word.tolist() == words.word.tolist()
    assert data.attrs["psylm"]["dataset"]["licence"] == "Apache-2.0"


def test_frank2015_eye_tracking_has_no_zero_times(load):
    data = load("frank2015", "eye_tracking")
    assert data.rt.min() > 50
    assert ((data.rt_raw == 0) == (data.excluded == "skipped")).all()
    assert (data.previous_fixated == (data.rt_raw.shift() > 0))[data.position > 1].all()
    assert data.log_freq.corr(data.length) < -0.5


def test_natural_stories(load):
    words = load("natural_stories")
    assert len(words) == 10256
    assert (words.position == words.groupby("item").cumcount() + 1).all()
    lasts = words.groupby(["item", "sentence"]).word.last()
    assert len(lasts) == 485
    assert lasts.str.contains(r"[.?!]'?$").all()
    assert lag_profile(words).statistic.idxmax() == 0


def test_brothers2021(load):
    data = load("brothers2021")
    assert data.groupby("cloze").rt.mean().round().to_dict() == {"high": 933, "medium": 953, "low": 957}
    assert data.subject.nunique() == 216
    assert all(row.text.split()[row.position - 1 :] == [row.word] for row in collect_texts(data).words.itertuples())


def test_grodner2005(load):
    data = load("grodner2005")
    verbs = psylm.by_region(data, regions=["rc_verb"])
    assert verbs.groupby("extraction").rt.mean().round().to_dict() == {"subject": 369, "object": 471}
    assert len(verbs) == len(psylm.by_trial(data)) == 42 * 16
    assert data.groupby("word_id").size().eq(21).all()


def test_gibson_wu2013(load):
    data = load("gibson_wu2013")
    heads = psylm.by_region(data, regions=["headnoun"])
    assert heads.groupby("extraction").rt.mean().round().to_dict() == {"subject": 611, "object": 487}
    assert not data.duplicated(["subject", "word_id"]).any()
    assert load("gibson_wu2013", "replication").subject.nunique() == 40


def test_husain2014(load):
    data = load("husain2014")
    assert len(data) + psylm.by_trial(data).correct.count() == 75975
    assert data.query("experiment == 'RC1' and condition == 'c'").extraction.eq("object").all()
    with pytest.raises(PsylmError, match="experiment PP1, item 5"):
        collect_texts(data)
    with pytest.warns(PsylmWarning, match="4 texts"):
        rows = collect_texts(data, variants="exclude").rows
    assert ((rows < 0) == ((data.experiment == "PP1") & (data.item == 5))).all()


def test_nieuwland2018(load):
    data = load("nieuwland2018")
    assert data.subject.nunique() == 334
    assert not data.duplicated(["subject", "item"]).any()
    assert data[data.word.isna()].item.value_counts().to_dict() == {29: 328, 77: 99, 78: 99}
    words = collect_texts(data.dropna(subset="word")).words
    assert all(row.text.split()[row.position - 1] == row.word for row in words.itertuples())
    fit = psylm.lmer("n400 ~ cloze + (1 | subject) + (1 | item)", load("nieuwland2018", "as_published"))
    assert (round(fit.coefs.estimate["cloze"], 2), round(fit.coefs.std_error["cloze"], 3)) == (2.23, 0.145)


def test_devarda2023_has_the_item_numbers_of_frank2015(load):
    words = load("devarda2023")
    frank = load("frank2015", "eye_tracking").groupby(["item", "position", "word"], as_index=False).rt_raw.mean()
    joined = psylm.join(words, frank)
    assert len(joined) == 1726
    assert joined.RTfirstpass.corr(joined.rt_raw) > 0.99


def test_dais(load):
    pairs = load("dais", "pairs")
    assert round(pairs.do_preference.corr(pairs.gpt2_ratio, method="spearman"), 2) == 0.50
    texts = psylm.by_trial(load("dais")).pivot(index="item", columns="condition", values="text")
    assert texts.prepositional.str.split().tolist() == pairs.prepositional.str.split().tolist()


def test_lakretz2021_gives_the_table_of_the_reference_fit(load, data_folder):
    data = load("lakretz2021")
    assert data.excluded.count() == data.correct.isna().sum() == 309
    kept = data.query("sentence_type == 'objrel' and trial_type == 'Violation'").dropna(subset="correct")
    reference = pd.read_csv(data_folder / "mixed" / "lakretz.csv.gz")
    columns = ["subject", "violation_position", "correct"]
    assert kept[columns].to_numpy().tolist() == reference[columns].to_numpy().tolist()
    assert "network" in load("lakretz2021", "lstm")


def test_sap_critical_words_are_the_same_in_each_condition(load, data_folder):
    words = load("sap_benchmark")
    critical = words[words.region == "critical"]
    assert len(critical) == 144 + 36 + 48 + 72
    assert critical.groupby(["construction", "item"]).word.nunique().eq(1).all()
    trials = psylm.read_table(data_folder / "sap_benchmark" / "agreement_data.csv.gz")
    trials = trials.query("ROI == 0 and sentence != 'NA'")
    read = set(zip(trials.item, trials.WordPosition, trials.EachWord, strict=True))
    assert read <= set(zip(critical.item, critical.position, critical.word, strict=True))


def test_sap_effects_are_the_authors(load, data_folder):
    effects = load("sap_benchmark", "effects")
    for column, suffix in (("human_ms", ""), ("gpt2_ms", "_gpt2")):
        folder = data_folder / "sap_benchmark" / "effects"
        files = [folder / f"{name}_by_construction{suffix}.csv" for name in ("ClassicGP", "Agreement")]
        assert effects[column].tolist() == pd.concat(map(pd.read_csv, files)).query("ROI == 1")["mean"].round().tolist()


def test_suites(load):
    paradigms = ["npi_present_1", "wh_vs_that_no_gap"]
    blimp = load("blimp", paradigms)
    assert blimp.groupby("experiment").item.nunique().to_dict() == dict.fromkeys(paradigms, 1000)
    assert list(blimp.attrs["psylm"]["design"]) == paradigms
    assert load("syntaxgym").experiment.nunique() == 34
    assert load("syntaxgym", "mvrr").experiment.nunique() == 1


def test_erps(load):
    pytest.importorskip("mne", reason="needs the extra erp")
    priming = load("vanvliet_priming")
    assert round(priming.n400.corr(priming.FAS), 2) == 0.30
    means = load("dalhousie_n400").pivot(index="subject", columns="condition", values="n400")
    assert round((means.Violation - means.Control).mean(), 2) == -1.96
