"""Compared panels share scales, decades are logarithmic, and labels stay apart."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from studies import pixels, study_of

import leakgauge as lg
from leakgauge.results.plots import Panel
from leakgauge.results.plots.canvas import figure_of
from leakgauge.results.plots.charts import Axis, Chart, Look, Series
from leakgauge.results.plots.charts.scales import scales_of
from leakgauge.results.plots.painting import panels_of

COIN = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")


def coins(outputs, **top):
    protocols = {n: lg.Protocol(outputs={"x": x}, measurements=[1, 2]) for n, x in outputs.items()}
    return lg.Study(
        variables={"s": COIN, "h": COIN}, secrets={"s": "s"}, protocols=protocols, **top
    )


def chart_of(values):
    values = np.array(values, float)
    return Chart("", Axis("x"), Axis("y"), [Series(values, values, Look())])


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (range(1, 1001), "linear"),
        ([0, 0], "linear"),
        ([0, 1e-12, 1, 2], "linear"),
        ([5, 5 + 1e-6], "linear"),
        ([np.nan, np.inf], "linear"),
        ([0.5, 300], "log"),
        (np.geomspace(1e-9, 1, 10), "log"),
        ([0, 0.01, 0.1, 30], "symlog"),
        ([-300, -20, 0.5, 1], "symlog"),
    ],
)
def test_an_axis_is_logarithmic_where_it_spans_decades_alike_in_plot_and_page(values, scale):
    chart = chart_of(values)
    (axes,), ((_, own),) = figure_of(panels_of([chart])).axes, scales_of([chart])
    assert axes.get_yscale() == scale
    points = np.array([(x, x) for x in values if np.isfinite(x)]).reshape(-1, 2)
    painted = (axes.transData - axes.transAxes).transform(points)[:, 1]
    assert own.shares(points[:, 1]) == pytest.approx(painted, abs=1e-6)
    assert ((painted > 0) & (painted < 1)).all()
    assert 2 <= len({text for _, text in own.ticks}) == len(own.ticks) <= 8


def test_protocols_share_their_axis():
    study = coins({"loud": "poisson(1 + 9 * s)", "quiet": "poisson(5 + s)"})
    for result in (lg.assess(study), lg.assess(study, by_value=True), lg.simulate(study, cases=9)):
        first, *others = result.plot().axes
        assert {axes.get_ylim() for axes in others} == {first.get_ylim()}


def test_panels_drawn_by_hand_share_the_range_of_a_label():
    def panel(top, label):
        return Panel("", lambda axes: (axes.plot([0, top]), axes.set_ylabel(label)))

    low, high, other = figure_of([panel(1, "a"), panel(9, "a"), panel(2, "b")]).axes
    assert low.get_ylim() == high.get_ylim() != other.get_ylim()


def test_images_share_their_colours():
    study = pixels(
        "poisson(a + b * v)", 4, {"measurements": [1, 5]}, shape=[2, 2], constants={"a": 1, "b": 1}
    )
    swept = lg.sweep(study, vary={"a": [1, 2], "b": [1, 2]})
    for result in (lg.assess(study, by_entry=True), lg.assess(study, by_bin=True), swept):
        images = [image for axes in result.plot().axes for image in axes.images]
        assert len(images) > 1
        assert {image.get_clim()[1] for image in images} == {
            max(i.get_array().max() for i in images)
        }


def test_labels_do_not_overprint_at_a_leak_of_zero():
    blind = dict.fromkeys("abcd", "poisson(1 + 200 * h)")
    study = coins(blind, hoaxes={"off": {"h": 0}})
    figure = lg.compare(study).plot()
    FigureCanvasAgg(figure).draw()
    labels = figure.axes[0].texts
    assert [(text.get_text(), text.get_alpha()) for text in labels] == [("1, 2", None)] * 4
    boxes = [text.get_window_extent() for text in labels]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_an_undefined_term_is_named_and_not_drawn_as_zero():
    study = study_of("s", protocol={"assumed": {"x": "2 * s"}})
    assert "undefined" in [text.get_text() for text in lg.assess(study).plot().axes[0].texts]
