"""`design`, against sweeps of closed forms."""

import json
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from studies import only, says, study_of, within_error

import leakgauge as lg
from leakgauge.analysis import trials
from leakgauge.analysis.search.places import Cube
from leakgauge.analysis.search.ranges import search_ranges

LEVELS, TRUTH = np.array([0.3, 0.4, 0.5, 0.8]), np.array([0.2, 0.6, 0.2, 0])
CONSTANTS = {"flux": 100, "cut": 65, "idle": 1}
HOAXES = {"h": {"s": {"any": [0.8, 0.9]}}}


def light(output="poisson(flux * s)", **protocol):
    outputs = {"x": output, "green": "x < cut"}
    protocol = {"reveal": "green", "accept": "green > 0.5", **protocol}
    return study_of(
        outputs, LEVELS, TRUTH, "uniform()", protocol, hoaxes=HOAXES, constants=CONSTANTS
    )


def by_hand(passes):
    """The leak, completeness and detection, from the chances [..., levels] of a pass."""
    b = passes.mean(axis=-1, keepdims=True)
    each = special.rel_entr(passes, b) + special.rel_entr(1 - passes, 1 - b)
    return each[..., :3] @ TRUTH[:3], passes @ TRUTH, 1 - passes[..., 3]


def counts_below(flux, cut):
    return stats.poisson.cdf(np.ceil(cut)[..., None] - 1, np.asarray(flux)[..., None] * LEVELS)


def span(low, high):
    return {"from": low, "to": high}


def test_the_best_of_lists_for_each_detection():
    flux, cut = np.meshgrid([80, 100, 120], np.arange(50.0, 85, 2))
    leak, completeness, detection = by_hand(counts_below(flux, cut))
    vary = {"flux": [80, 100, 120], "cut": range(50, 85, 2), "idle": [1, 2]}
    result = lg.design(light(), vary=vary, detection=[0.8, 0.95, 0.9999])
    for row in result.rows:
        short = np.maximum(0.99 - completeness, row.required_detection - detection)
        best = np.where(short <= 0, leak, 9 + short).argmin()
        assert row.feasible == (short.min() <= 0)
        assert row.settings == {"flux": flux.flat[best], "cut": cut.flat[best]}
        expected = leak.flat[best], completeness.flat[best], detection.flat[best]
        assert (row.leak, row.completeness, row.detection) == approx(expected)
        assert says(row, "does not use 'idle'")
    assert [row.feasible for row in result.rows] == [True, True, False]
    assert "falls short" in [text.get_text() for text in result.plot().axes[0].get_legend().texts]


@pytest.mark.long
def test_no_point_of_a_fine_sweep_beats_two_ranges():
    sd, cut = np.meshgrid(np.linspace(0.02, 0.2, 700), np.linspace(0.4, 0.8, 700))
    leak, completeness, detection = by_hand(stats.norm.cdf(cut[..., None], LEVELS, sd[..., None]))
    vary = {"flux": span(0.02, 0.2), "cut": span(0.4, 0.8)}
    row = only(lg.design(light("normal(s, flux)"), vary=vary, detection=0.9))
    assert row.leak <= leak[(completeness >= 0.99) & (detection >= 0.9)].min() + 1e-5
    own = by_hand(stats.norm.cdf(row.settings["cut"], LEVELS, row.settings["flux"]))
    assert (row.leak, row.completeness, row.detection) == approx(own)
    assert row.completeness >= 0.99
    assert row.detection >= 0.9
    assert not row.warnings


def searched(figures, size, detection):
    """The search alone, on closed forms of a unit cube."""

    def look_up(places):
        return [np.array(figures(np.array(place))) for place in places]

    cube = Cube(
        lambda places: [np.array([[1 - x[1], x[2]], [0, 0]]) for x in look_up(places)],
        lambda places: [np.array([x[:1], [0]]) for x in look_up(places)],
        detection,
        0.01,
    )
    has_jumps = search_ranges(cube, size)
    return figures(np.array(cube.best)), has_jumps


def test_a_narrow_stretch_in_a_wide_range_of_a_threshold():
    found, _ = searched(lambda x: by_hand(counts_below(100, 1e5 * x[0])), 1, 0.95)
    leak, completeness, detection = by_hand(counts_below(100, np.arange(1.0, 200)))
    assert found[0] == approx(leak[(completeness >= 0.99) & (detection >= 0.95)].min())


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.long
def test_a_threshold_on_counts_beside_a_smooth_setting(is_scaled):
    """The leak is the flux, so the best is the last and thinnest tooth of a saw."""

    def figures(x):
        flux = 20 + 200 * x[0]
        return flux / 100, *by_hand(counts_below(flux, x[1] * (flux if is_scaled else 150)))[1:]

    found, has_jumps = searched(figures, 2, 0.95)
    flux, cut = np.meshgrid(np.arange(60, 120, 0.02), np.arange(30.0, 90))
    _, completeness, detection = by_hand(counts_below(flux, cut))
    assert found[0] == approx(
        flux[(completeness >= 0.99) & (detection >= 0.95)].min() / 100, abs=1e-3
    )
    assert has_jumps == is_scaled


def test_errands_on_other_cubes_leave_the_search_as_it_is():
    """One setting is smooth and one goes in steps, so that walks are sent away too."""

    def cube(spread=None):
        def rates(x):
            return special.ndtr([6 * (x[1] // 0.25 / 4 - x[0]) - 2, 8 * x[0] - 2])

        return Cube(
            lambda places: [np.array([rates(x), [0, 0]]) for x in places],
            lambda places: [np.array([[x[0] - x[1] // 0.25 / 5], [0]]) for x in places],
            0.9,
            0.01,
            spread=spread,
        )

    def spread(errands):
        sent.extend(errands)
        return [errand(cube()) for errand in reversed(pickle.loads(pickle.dumps(errands)))][::-1]

    sent, here, there = [], cube(), cube(spread)
    assert search_ranges(here, 2) == search_ranges(there, 2)
    assert list(here.ranks.items()) == list(there.ranks.items())
    assert all(name in repr(sent) for name in ("descend", "_along"))


def test_six_ranges():
    centre = np.linspace(0.2, 0.7, 6)

    def figures(x):
        return np.square(x - centre).sum(), 1.0, special.ndtr(x.sum() - 3.3)

    found, _ = searched(figures, 6, 0.5)
    assert found[0] == approx((3.3 - centre.sum()) ** 2 / 6, abs=1e-4)


def test_where_no_range_will_do_the_larger_shortfall_is_least():
    found, _ = searched(lambda x: (1, special.ndtr(4 * x[0]), special.ndtr(2 - 4 * x[0])), 1, 0.99)
    assert found[1:] == approx([special.ndtr(1)] * 2, abs=1e-5)


def test_a_sampled_winner_is_judged_on_fresh_draws(tmp_path):
    vary, path = {"cut": range(58, 72, 2)}, tmp_path / "design.json"
    row = only(lg.design(light(), vary=vary, detection=0.9, method="monte-carlo", output=path))
    exact = by_hand(counts_below(100, np.array(row.settings["cut"])))
    for field, value in zip(("leak", "completeness", "detection"), exact, strict=True):
        assert within_error(row, value, field)
    assert (row.feasible, exact[1] >= 0.99, exact[2] >= 0.9) == (True, True, True)
    in_search = [trial[4][0][0] for trial in json.loads(path.read_text())["trials"]]
    assert row.leak not in in_search


def test_it_resumes_after_an_interruption(tmp_path, monkeypatch):
    asked = {"vary": {"cut": range(55, 75)}, "detection": 0.9, "output": tmp_path / "design.json"}
    calls, numbers = [], trials._numbers

    def counted(judge, task):
        calls.append(task)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return numbers(judge, task)

    monkeypatch.setattr(trials, "_numbers", counted)
    with pytest.raises(KeyboardInterrupt):
        lg.design(light(), **asked)
    resumed = lg.design(light(), **asked)
    assert len(calls) == len(set(calls)) + 1
    assert resumed.rows == lg.design(light(), **asked | {"output": None}).rows
    with pytest.raises(lg.InputError, match="another study"):
        lg.design(light("poisson(flux * s + 1)"), **asked)
    with pytest.raises(lg.InputError, match="another study"):
        lg.sweep(light(), vary=asked["vary"], output=asked["output"])


@pytest.mark.parametrize(
    ("study", "vary", "words"),
    [
        (study_of("s", constants=CONSTANTS), {"cut": [1]}, r"hoaxes: .* Add \[hoaxes"),
        (light(accept=None), {"cut": [1]}, r"protocols.p: has no 'accept' rule.* Add one"),
        (light(), {"cut": span(9, 9)}, r"vary cut: 'to' must be above 'from'"),
        (light(), {"cut": span(0, np.inf)}, r"vary cut: has no end"),
        (light(), {"cut": []}, r"vary cut: .* Write a list"),
        (light(), {}, r"vary: is empty"),
        (light(), {"cutt": [1]}, r"Did you mean 'cut'"),
        (light(), {"cut": range(2000), "flux": span(1, 2)}, r"limit is 1,000. List fewer"),
        (light(), {"flux": span(-1, 99)}, r"at flux = -1: protocols.p.outputs.x: rate .* vary"),
    ],
)
def test_bad_input(study, vary, words):
    with pytest.raises(lg.InputError, match=words):
        lg.design(study, vary=vary, detection=0.9)


def test_sweep_takes_no_range():
    with pytest.raises(lg.InputError, match=r"continuous range. Add a 'step'"):
        lg.sweep(light(), vary={"cut": span(1, 2)})


def test_a_sliver_just_after_a_jump():
    def figures(flux):
        passes = stats.poisson.cdf(np.ceil(0.65 * flux)[..., None] - 1, flux[..., None] * LEVELS)
        return by_hand(passes)

    found, has_jumps = searched(lambda x: figures(np.array(60 + 200 * x[0])), 1, 0.95)
    leak, completeness, detection = figures(np.linspace(60, 260, 20_001))
    assert found[0] <= leak[(completeness >= 0.99) & (detection >= 0.95)].min() + 1e-4
    assert has_jumps
