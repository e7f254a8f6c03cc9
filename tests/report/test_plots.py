import io
import itertools
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError

import daskcaus as dc
from daskcaus.report.style import INK

from .samples import FORMAT_1, MATHS, QUOTED, SCRIPT, SETTINGS, with_effects, with_findings

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from")


def drawn_texts(ax):
    """The texts that a rendering really paints, which leaves out the ticks beyond an axis's limits."""
    painted, paint = [], Text.draw
    ax.figure.draw_without_rendering()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, renderer: (painted.append(text), paint(text, renderer)))
        ax.figure.draw_without_rendering()
    return [text for text in dict.fromkeys(painted) if text.get_visible() and text.get_text()]


def words(ax):
    return [text.get_text() for text in drawn_texts(ax)]


def assert_legible(ax):
    """Every text is of 6 points or more, lies on the page, and touches no other."""
    texts, page = drawn_texts(ax), ax.figure.bbox.padded(1)
    assert min(text.get_fontsize() for text in texts) >= 6
    boxes = [(text.get_text(), text.get_window_extent().padded(-0.5)) for text in texts]
    assert [name for name, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)] == []


@pytest.fixture(scope="module")
def tissue():
    cells, clinical = dc.datasets.tissue_images(12)
    cells = cells.replace({"cell_type": {"Tumour": MATHS}})
    return dc.read_bags(cells, id_column="image", labels=clinical, groups="none")


@pytest.fixture(scope="module")
def spatial(tissue):
    return cache(lambda sort: dc.MIMLCausal(kinds="cell_type", spatial=sort).fit(tissue))


@pytest.fixture
def plots(model, bags, crosscat, survival, tumours, tissue, spatial):
    return {
        "contact_map": lambda **more: dc.plot.contact_map(spatial("contacts"), tissue, 0, **more),
        "contacts": lambda **more: dc.plot.contacts(spatial("contacts"), **more),
        "kind_map": lambda **more: dc.plot.kind_map(spatial("niches"), tissue, 0, **more),
        "niches": lambda **more: dc.plot.niches(spatial("niches"), **more),
        "causes": lambda **more: dc.plot.causes(model, **more),
        "dose_response": lambda **more: dc.plot.dose_response(survival, None, "Treg", **more),
        "survival": lambda **more: dc.plot.survival(survival, tumours, "Treg", **more),
        "graph": lambda **more: dc.plot.graph(model, **more),
        "effects": lambda **more: dc.plot.effects(model, **more),
        "kind_features": lambda **more: dc.plot.kind_features(model, bags, **more),
        "embedding": lambda **more: dc.plot.embedding(model, bags, MATHS, n_instances=60, **more),
        "shares": lambda **more: dc.plot.shares(model, bags, **more),
        "exemplars": lambda **more: dc.plot.exemplars(model, bags, 0, **more),
        "instance_scores": lambda **more: dc.plot.instance_scores(model, bags, 0, MATHS, **more),
        "coassignment": lambda **more: dc.plot.coassignment(crosscat, **more),
        "row_clusters": lambda **more: dc.plot.row_clusters(crosscat, SCRIPT, **more),
        "traces": lambda **more: dc.plot.traces(crosscat, **more),
    }


@pytest.mark.parametrize("name", dc.plot.__all__)
def test_each_plot_is_legible_on_its_own_figure_and_uses_given_axes(plots, name):
    assert_legible(plots[name]())
    figure, (left, right) = plt.subplots(1, 2)
    before = plt.get_fignums()
    assert plots[name](ax=right) is right
    assert plt.get_fignums() == before
    assert not left.has_data()
    figure.savefig(io.BytesIO(), format="png", dpi=30)


@pytest.mark.parametrize("name", ["causes", "graph", "coassignment", "row_clusters"])
def test_names_show_as_typed(plots, name):
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        plots[name]().figure.savefig(svg, format="svg")
    assert f">{MATHS}</text>" in svg.getvalue()
    assert ">&lt;script&gt;alert(1)&lt;/script&gt;</text>" in svg.getvalue()


def test_bars_are_the_effects_and_lines_their_intervals(model):
    ax = dc.plot.causes(model, bystanders=False)
    causes = model.causes_.drop_duplicates(["label", "kind"])
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], causes["effect"])
    lines = [line.get_xdata() for line in ax.lines if line.get_color() == INK]
    np.testing.assert_allclose(lines, causes[["effect_low", "effect_high"]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["cause", "suppresses"]
    detectable = model.effects_.query("label == @QUOTED")["detectable_effect"].median()
    assert words(ax).count(f"no cause found (it usually takes an effect of {detectable:.2f})") == 1


def test_a_bar_names_its_contrast_and_its_companion(model):
    shown = words(dc.plot.causes(with_findings(model, 4, 1), names={"kind 0": "coughs"}))
    assert {"coughs, halved", "kind 3 (with coughs)", "undecided", "bystander"} <= set(shown)


@pytest.mark.parametrize("plot", [dc.plot.causes, dc.plot.graph])
def test_effects_that_are_unknown_are_drawn_without_a_size(model, plot):
    assert_legible(plot(with_effects(model, effect=np.nan, low=np.nan, high=np.nan, detectable=np.nan)))


@pytest.mark.parametrize("plot", [dc.plot.causes, dc.plot.graph])
def test_a_model_in_format_1_shows_its_prototypes(plot):
    assert {"prototype 4", "hoots"} <= set(words(plot(dc.load(FORMAT_1), names={3: "hoots"})))


@pytest.mark.parametrize("plot", [dc.plot.causes, dc.plot.graph])
def test_labels_can_be_chosen_and_prototypes_named(model, plot):
    cause = model.causes_.query("label == @SCRIPT")["prototype"].iloc[0]
    shown = words(plot(model, labels=SCRIPT, names={cause: "$my^$ name"}))
    assert {SCRIPT, "$my^$ name"} <= set(shown)
    assert MATHS not in shown
    with pytest.raises(dc.DaskcausError, match="the model's labels are"):
        plot(model, labels=["missing"])


def test_the_graph_tells_lowering_from_raising_without_colour(model):
    ax = dc.plot.graph(model)
    effects = model.causes_.drop_duplicates(["label", "group"])["effect"]
    assert [arrow.get_linestyle() == "solid" for arrow in ax.patches] == (effects > 0).tolist()
    assert f"{QUOTED} (no cause found)"[-20:] in "".join(words(ax))


@pytest.mark.slow
@pytest.mark.parametrize("plot", [dc.plot.causes, dc.plot.graph])
@pytest.mark.parametrize("n_labels", [1, *(pytest.param(many, marks=pytest.mark.slow) for many in (20, 100))])
def test_200_kinds_stay_legible(model, plot, n_labels):
    ax = plot(with_findings(model, 200, n_labels))
    assert_legible(ax)
    assert ("The first 60 of 100 labels" in ax.get_xlabel()) == (n_labels == 100)


@pytest.mark.parametrize("plot", [dc.plot.causes, dc.plot.graph])
def test_a_model_with_no_cause_says_so(model, plot):
    assert "".join(words(plot(with_findings(model, 4, 2, ["no evidence"])))).count("no cause found") == 2


def test_exemplars_are_handed_to_the_users_function_nearest_first(model, bags):
    drawn = []
    ax = dc.plot.exemplars(model, bags, 3, lambda instance, tile: drawn.append(instance), n=12)
    nearest = model.exemplars(bags, 3, 12)
    places = list(zip(nearest["bag"], nearest["position"], strict=True))
    np.testing.assert_array_equal(drawn, [bags.loc[bag][at] for bag, at in places])
    assert [tile.get_xlabel() for tile in ax.child_axes] == [f"{bag}: {at}" for bag, at in places]
    assert_legible(ax)


def test_scores_are_mapped_at_their_coordinates(model, bags):
    bag = bags.labels[[SCRIPT, MATHS]].eq([1, 0]).all(axis=1).idxmax()
    ax = dc.plot.instance_scores(model, bags, bag)
    (tiles,) = ax.collections
    brightest = tiles.get_paths()[tiles.get_array().argmax()].vertices[:4].mean(axis=0)
    cause = bags.loc[bag][:, 0].argmax()
    np.testing.assert_allclose(brightest, 256 * np.array(divmod(cause, 3)))
    assert ax.get_title("left").startswith(f"{SCRIPT} in the bag {bag}")


def test_scores_are_bars_without_coordinates_and_with_one_label(bags):
    arrays, label = list(bags[:80]), bags.labels[SCRIPT].to_numpy()[:80]
    model = dc.MIMLCausal(**SETTINGS).fit(arrays, label)
    positive = int(label.argmax())
    ax = dc.plot.instance_scores(model, arrays, positive)
    heights = [segment[1, 1] for segment in ax.collections[0].get_segments()]
    assert np.argmax(heights) == arrays[positive][:, 0].argmax()
    assert ax.get_title("left").endswith(f"{model.predict_proba(arrays)[positive, 1]:.2f}")
    with pytest.raises(dc.DaskcausError, match="is empty"):
        dc.plot.instance_scores(model, [arrays[0][:0], arrays[1]], 0)


def test_coassignment_is_ordered_by_group(crosscat):
    ax = dc.plot.coassignment(crosscat)
    by_text = {str(name): name for name in crosscat.coassignment_}
    names = [by_text[tick.get_text()] for tick in ax.get_yticklabels()]
    assert [set(names[:3]), set(names[3:6])] == [set(group) for group in crosscat.consensus_groups()]
    np.testing.assert_array_equal(ax.images[0].get_array(), crosscat.coassignment_.loc[names, names])
    assert [outline.get_width() for outline in ax.patches] == [3, 3]


def test_row_clusters_sort_the_rows_and_leave_gaps_blank(crosscat):
    ax = dc.plot.row_clusters(crosscat, [SCRIPT, MATHS, "level"])
    cells = ax.images[0].get_array()
    assert cells.mask.sum(axis=1).tolist() == [0, 15, 0]
    assert np.count_nonzero(np.diff(cells[2])) == 2  # three categories, each of one level
    with pytest.raises(dc.DaskcausError, match="neither a group nor a column in one"):
        dc.plot.row_clusters(crosscat, QUOTED)


def test_traces_show_all_that_is_kept(crosscat):
    ax, scores = dc.plot.traces(crosscat), crosscat.log_scores_
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], scores.T)
    low, high = ax.get_ylim()
    assert low < scores.tail(len(scores) // 2).min(axis=None) < scores.max(axis=None) < high


@pytest.mark.slow
@pytest.mark.parametrize("plot", [dc.plot.coassignment, dc.plot.row_clusters])
def test_100_columns_stay_legible(wide_crosscat, plot):
    ax = plot(wide_crosscat)
    assert_legible(ax)
    assert len({tick.get_text() for tick in ax.get_yticklabels()}) == len(ax.images[0].get_array())


@pytest.mark.parametrize("name", ["coassignment", "row_clusters", "instance_scores"])
def test_colour_scales_can_be_read_by_lightness_alone(plots, name):
    ax = plots[name]()
    colours = [*ax.images, *ax.collections][0].get_cmap()(np.linspace(0, 1, 12))
    steps = np.diff(colours[:, :3] @ [0.2126, 0.7152, 0.0722])
    assert (steps > 0).all() or (steps < 0).all()


def test_the_wrong_model_is_refused(model, crosscat):
    with pytest.raises(dc.DaskcausError, match="draws a fitted MIMLCausal, but was given a CrossCat"):
        dc.plot.causes(crosscat)
    with pytest.raises(dc.DaskcausError, match="draws a fitted CrossCat"):
        dc.plot.traces(model)
    with pytest.raises(NotFittedError):
        dc.plot.graph(dc.MIMLCausal())
    assert not plt.get_fignums()
