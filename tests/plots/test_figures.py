import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import psylm
from psylm import plots
from tests.reporting.results import AWKWARD, readers, result, trials

FIGURES = {
    "regions": readers,
    "regions_beside": readers,
    "coefficients": lambda: result("fit_regions"),
    "residuals": lambda: result("fit"),
    "by_item": lambda: result("correlate"),
    "effects": lambda: result("predict_effects"),
    "gains": lambda: result("predictive_power"),
    "layers": lambda: result("encode"),
    "units": lambda: result("scan_units"),
    "waveforms": lambda: result("regress_erp"),
    "power": lambda: result("power"),
    "robustness": lambda: result("robustness"),
}


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def texts(drawn):
    return [text.get_text() for text in np.ravel(drawn)[0].figure.findobj(Text)]


def bars(ax, axis=1):
    """Each series' estimates and the ends of its intervals."""
    return [
        (container[0].get_data()[axis].astype(float), np.array(container[2][0].get_segments())[:, :, axis])
        for container in ax.containers
    ]


@pytest.mark.parametrize("name", FIGURES)
def test_simulated_data_are_labelled_and_settings_are_left_alone(name):
    before = matplotlib.rcParams["font.size"]
    assert any("simulated data" in text.lower() for text in texts(getattr(plots, name)(FIGURES[name]())))
    assert matplotlib.rcParams["font.size"] == before


@pytest.mark.parametrize("per", ["word", "region"])
def test_regions_show_the_condition_means(per):
    data, places = readers().query("experiment != 'filler'"), ["rc_noun", "head"]
    given = pyplot.subplots()[1]
    assert plots.regions(data, regions=places, per=per, ax=given) is given
    means = psylm.condition_means(psylm.by_region(data) if per == "region" else data, by="region")
    for (heights, ends), condition in zip(bars(given), ["subject", "object"], strict=True):
        rows = means[means["condition"] == condition].set_index("region").loc[places]
        np.testing.assert_allclose(np.column_stack([heights, ends]), rows[["mean", "conf_low", "conf_high"]])


def test_the_example_is_the_items_sentence_in_either_order():
    sentences = psylm.by_trial(psylm.build("relative_clauses", items=8)).query("item == 2").set_index("condition")
    shown = " ".join(text.get_text() for text in plots.regions(readers(), example=2).texts)
    assert shown == f"{sentences['text']['subject']} Read in the order: {sentences['text']['object']}"


def test_an_example_that_the_font_cannot_draw_is_left_out():
    with pytest.warns(psylm.PsylmWarning, match="font lacks"):
        assert not plots.regions(readers().assign(word="होटल")).texts


def test_surprisal_counts_each_item_once():
    words = readers().query("region == 'rc_verb'").drop_duplicates(["item", "condition"])
    _, model = plots.regions_beside(readers(), regions=["rc_verb"])
    expected = words.groupby("extraction")["surprisal"].mean()
    np.testing.assert_allclose([heights[0] for heights, _ in bars(model)], expected)


def test_coefficients():
    fit = psylm.lmer("rt ~ clause + x + (1 | subject)", trials())
    ((estimates, ends),) = bars(ax := plots.coefficients(fit), axis=0)
    np.testing.assert_allclose(np.column_stack([estimates, ends]), fit.coefs[["estimate", "conf_low", "conf_high"]][1:])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["clause (hard − easy)", "x"]


def test_residuals():
    fit = result("fit")
    quantiles = plots.residuals(fit)[1].lines[1].get_ydata()
    np.testing.assert_allclose(quantiles, np.sort(fit.residuals().dropna()) / fit.sigma)
    assert plots.residuals(result("glmer"))[1].get_ylabel() == "Observed mean"


def test_only_what_passes_the_correction_is_marked():
    (bar,) = plots.waveforms(result("regress_erp"), channels=["Cz", "Fz"]).findobj(
        lambda a: a.get_gid() == "significant"
    )
    assert [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in bar.get_paths()] == [(250, 550)]
    (marks,) = plots.units(scan := result("scan_units")).findobj(lambda artist: artist.get_gid() == "significant")
    assert list(marks.get_ydata()) == list(scan.query("layer == 1 and unit == 3")["statistic"])


def test_scalp_maps_mark_the_cluster_in_its_window():
    pytest.importorskip("mne")
    maps = plots.scalp_maps(result("regress_erp"), windows=[(0, 100), (300, 500)])
    dots = [sum(len(line.get_xdata()) for line in ax.lines if line.get_markerfacecolor() == "white") for ax in maps]
    assert dots == [0, 2] and any("simulated data" in text for text in texts(maps))


def test_labels_stay_text_and_files_repeat(tmp_path):
    labels = {"subject": "_hidden", "object": AWKWARD + r" $\frac$", "rt": "$x$", "head": r"$\nope$"}
    ax = plots.regions(readers(), regions=["head"], example=False, labels=labels)
    shown = [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]
    assert [" ".join(text.split()) for text in shown] == [labels["subject"], labels["object"]]
    for suffix, start in {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}.items():
        assert plots.save(ax, tmp_path / f"a.{suffix}", dpi=50).read_bytes().startswith(start)
    one, other = (plots.save(plots.gains(result("predictive_power")), tmp_path / f"{n}.svg") for n in "bc")
    assert one.read_bytes() == other.read_bytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.regions(readers(), regions=["rc_vreb"]), "Did you mean 'rc_verb'"),
        (lambda: plots.regions(readers().assign(experiment=readers()["item"])), "experiment="),
        (lambda: plots.coefficients({"a": result("fit"), "b": result("glmer")}), "different scales"),
        (lambda: plots.residuals(result("fit"), axes=[pyplot.subplots()[1]]), "3 panels"),
        (lambda: plots.waveforms(result("regress_erp"), channels="Xz"), "no channel"),
        (lambda: plots.by_item(result("fit")), "correlate or predict_effects"),
        (lambda: plots.save(pyplot.subplots()[1], "figure.jpg"), "'.pdf'"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(psylm.PsylmError, match=message):
        call()


def boxes(drawn):
    drawn[0].figure.draw_without_rendering()
    return [text.get_window_extent() for text in drawn]


@pytest.mark.parametrize("stem", ["embedded", "MOMMA WOW", "a", "subordinate_clause"])
@pytest.mark.parametrize("draw", [plots.regions, plots.regions_beside])
def test_neighbouring_regions_keep_apart(draw, stem):
    labels = {region: f"{stem} {n}" for n, region in enumerate(readers()["region"].dropna().unique())}
    for ax in np.ravel(draw(readers(), labels=labels)):
        upright = [label for label in ax.get_xticklabels() if not label.get_rotation()]
        for one, other in itertools.combinations(boxes([*upright, *ax.texts]), 2):
            assert one.x1 + 3 < other.x0 or other.x1 + 3 < one.x0 or abs(one.y0 - other.y0) > 3


def test_long_names_do_not_squeeze_the_estimates():
    data = trials().assign(region=np.where(trials()["x"] < 4, "the embedded verb and what follows it", "noun"))
    formula, labels = "rt ~ clause * voice + (1 | subject)", {"hard": "doubly centre-embedded"}
    for fits in (psylm.fit_regions(formula, data, contrasts="sum"), psylm.lmer(formula, data, contrasts="sum")):
        ax = plots.coefficients(fits, labels=labels)
        assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes(ax.get_yticklabels())))
        assert ax.get_position().height * ax.figure.get_figheight() > 0.7
