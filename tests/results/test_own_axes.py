"""`plot(ax=...)` draws into the caller's figure."""

import pytest
from matplotlib.figure import Figure
from studies import study_of

import leakgauge as lg

STUDY = study_of("poisson(1 + 5 * s)", title="A title")
ONE = lg.assess(STUDY, measurements=[1, 2, 3])
TWO = lg.simulate(STUDY, cases=5, measurements=2)


def test_one_panel_goes_into_the_axes_and_the_rest_is_left_alone(tmp_path):
    figure = Figure()
    ours, theirs = figure.subfigures(1, 2)[0].subplots(1, 2)
    theirs.plot([0, 1], [5, 9])
    theirs.set_ylabel("learning (nats)")
    before = theirs.get_ylim()
    assert ONE.plot(tmp_path / "a.svg", ax=ours) is figure
    (line,) = (line for line in ours.lines if line.get_label() == "total")
    assert list(line.get_ydata()) == [row.total for row in ONE]
    assert (figure.get_suptitle(), len(figure.axes), theirs.get_ylim()) == ("", 2, before)
    assert (tmp_path / "a.svg").read_text().count('id="axes_') == 2


def test_several_panels_take_as_many_axes():
    grid = Figure().subplots(2, 1, squeeze=False)
    TWO.plot(ax=grid)
    titles = [axes.get_title("left") for axes in grid.flat]
    assert titles == ["p: s, learning", "p: s, entropy drop"]


@pytest.mark.parametrize("is_same", [True, False])
def test_a_second_result_keeps_the_first_in_view(is_same):
    first, second = Figure().subplots(1, 2, sharey=True)
    ONE.plot(ax=first)
    lg.assess(study_of("poisson(9 + s)"), measurements=[1, 2]).plot(ax=first if is_same else second)
    assert first.get_ylim()[1] > ONE[-1].total
    assert first.get_xlim()[1] > 3


def test_axes_that_do_not_fit_are_refused_before_anything_is_drawn():
    axes = Figure().subplots()
    for call, words in (
        (lambda: TWO.plot(ax=axes), r"2 panels: 'p: s, learning'.*list of 2.*protocol="),
        (lambda: TWO.plot(ax=[axes, axes]), "2 panels"),
        (lambda: ONE.plot(ax=[]), "is one panel"),
        (lambda: ONE.plot(ax=axes.figure), "Give Matplotlib axes"),
        (lambda: ONE.plot(axes), r"plot\(ax="),
        (lambda: ONE.plot("a.gif", ax=axes), "known kind"),
    ):
        with pytest.raises(lg.InputError, match=words):
            call()
    assert not axes.has_data()
