"""Outcomes that draws and quadrature nodes could miss."""

import math
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats
from studies import assessed, only, says, study_of, within_error

import leakgauge as lg
from leakgauge import limits

STUBBORN = "normal(1, 0.05)"
"""It gives s = 0 a weight of exp(-200), which one reading can restore."""


def class_study(outputs, prior="uniform()", protocol=None, scopes=None, **top):
    scopes = scopes or {"scope": "class"}
    return lg.Study(
        unit="nats",
        variables={"s": lg.Variable(values=[0, 1], truth="uniform()", prior=prior, **scopes)},
        protocols={"p": lg.Protocol(outputs=outputs, **(protocol or {}))},
        **top,
    )


def restored(chance):
    """The total when s = 0 alone gives an event, with this chance, and nothing else tells."""
    return (chance * 200 + (1 - chance) * math.log1p(-chance)) / 2


@pytest.mark.parametrize("others", ["poisson(5)", "bernoulli(0.001)"])
def test_a_rare_event_among_many_outputs(others):
    outputs = {"x": "bernoulli(1e-4 * (1 - s))", **{f"n{i}": others for i in range(12)}}
    row = assessed(class_study(outputs, STUBBORN), method="monte-carlo")
    assert row.total == approx(restored(1e-4), rel=0.35)
    assert within_error(row, restored(1e-4))


def test_a_rare_event_in_a_later_item():
    outputs = {"x": "bernoulli(1e-5 * (1 - s))", "noise": "normal(0, 1)"}
    row = assessed(class_study(outputs, STUBBORN), items=20)
    assert row.total == approx(restored(2e-4), rel=0.35)
    assert within_error(row, restored(2e-4))


def test_what_no_tilt_reaches_is_within_the_error():
    """The event takes two rare readings at once, in a state that is otherwise the same."""
    pair = "categorical(normalize([1, 0.01, 0.01, 1e-4 * (1 - s)]))"
    outputs = {"a": pair, "b": "negative_binomial(1 - s, 1e-5)", "noise": "normal(0, 1)"}
    chance = 1 - (1 - 1e-4 / 1.0201) * (1 + 1e5) ** -1e-5
    row = assessed(class_study(outputs, STUBBORN), method="monte-carlo")
    assert within_error(row, restored(chance))
    last = only(lg.simulate(class_study(outputs, STUBBORN), cases=100))
    assert within_error(last, restored(chance), "learning_mean")


WRONG = "where(s, 1e-5, 1e-90)"


@pytest.mark.parametrize(
    ("outputs", "assumed"),
    [
        ({"x": "poisson(1e-5 + 0 * wide)"}, f"poisson(where(wide == 77, {WRONG}, 1e-5))"),
        (
            {"x": "categorical(normalize(where(wide, 1e-5, 1)))"},
            f"categorical(normalize(where(wide == 77, {WRONG}, where(wide, 1e-5, 1))))",
        ),
        (
            {"x": "multinomial(1, normalize(where(wide, 1e-5, 1)))"},
            f"multinomial(1, normalize(where(wide == 77, {WRONG}, where(wide, 1e-5, 1))))",
        ),
        (
            {"k": "bernoulli(0.5)", "x": "poisson(where(wide == 77, 1e-5, 1 + k))"},
            f"poisson(where(wide == 77, {WRONG}, 1 + k))",
        ),
        ({"y": "normal(0, 1)", "x": "bernoulli(1e-5 + 0 * y)"}, f"bernoulli({WRONG} + 0 * y)"),
        (
            {"x": "discrete_laplace(0 * wide, log(2e5))"},
            "discrete_laplace(0, where(wide == 77 and not s, log(2e90), log(2e5)))",
        ),
    ],
)
def test_a_rare_reading_of_any_family_that_the_inspector_misjudges(outputs, assumed):
    protocol = {"assumed": {"x": assumed}, "reveal": [name for name in outputs if name != "k"]}
    study = class_study(outputs, protocol=protocol, constants={"wide": np.arange(80)})
    row, expected = assessed(study, method="monte-carlo"), 1e-5 * (85 * math.log(10) - 1) / 2
    assert row.mismatch == approx(expected, rel=0.7)
    assert within_error(row, expected, "mismatch")


def test_too_many_rare_readings_are_pointed_out(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_TERMS", 1e7)
    protocol = {"assumed": {"x": "poisson(2 * v)"}}
    study = study_of("poisson(v)", protocol=protocol, constants={"v": np.full(300, 1e-9)})
    assert says(assessed(study), "too many rare readings")


@pytest.mark.parametrize(
    ("x", "scopes", "counts", "total"),
    [
        ("bernoulli(1e-9 * s)", {"assumed_scope": "class"}, {"items": 4}, -math.inf),
        (
            "categorical([1, 1e-9 * s, 1e-9 * (1 - s)])",
            {"assumed_scope": "class"},
            {"items": 2},
            None,
        ),
        (
            "bernoulli(1e-9 * s)",
            {"assumed_scope": "class"},
            {"measurements": 9},
            approx(0, abs=1e-6),
        ),
    ],
)
def test_an_infinity_that_takes_two_items(x, scopes, counts, total):
    study = class_study({"x": x, "noise": "normal([0, 0, 0, 0, 0, 0], 1)"}, scopes=scopes)
    assert assessed(study, **counts).total == total


@pytest.mark.parametrize(("n", "is_possible"), [(2, True), (3, False), (500, False)])
def test_an_infinity_that_takes_three_measurements(n, is_possible):
    """The inspector thinks that a key shuts one of three rare letters out for good."""
    key = lg.Variable(
        values=[1, 2, 3], truth="uniform()", scope="measurement", assumed_scope="item"
    )
    outputs = {
        "x": "categorical(normalize(where(at, 1e-9 * (at != key), 1)))",
        "noise": "normal([s, 0, 0, 0, 0, 0], 30)",
    }
    study = study_of(outputs, protocol={"variables": {"key": key}}, constants={"at": range(4)})
    assert (assessed(study, measurements=n).total is not None) == is_possible


@pytest.mark.parametrize("family", ["normal", "laplace"])
@pytest.mark.parametrize(("centre", "width"), [(0.3, 3e-3), (1.0, 1e-5), (-0.7771, 1e-4)])
@pytest.mark.parametrize("how", ["prior", "assumed"])
def test_a_spike_that_only_the_inspector_expects(family, centre, width, how):
    density = {"normal": stats.norm, "laplace": stats.laplace}[family]
    spiked = f"{family}({centre} * s, where(s, {width}, 1))"
    protocol = {"assumed": {"x": spiked}} if how == "assumed" else {}
    study = study_of(
        f"{family}(0, 1)" if protocol else spiked, truth=0, prior="uniform()", protocol=protocol
    )

    def lost(x):
        return density.pdf(x) * np.logaddexp(
            0, density.logpdf(x, centre, width) - density.logpdf(x)
        )

    edges = centre + width * np.array([-60, -10, -3, 0, 3, 10, 60])
    loss = sum(integrate.quad(lost, a, b, epsabs=1e-13)[0] for a, b in pairwise(edges))
    row = assessed(study)
    assert (row.method, row.total) == ("exact", approx(math.log(2) - loss, abs=1e-8))


def test_a_sharp_change_of_mind_on_the_edge_of_a_panel():
    study = study_of("normal(4 * s - 2, 2)", protocol={"assumed": {"x": "normal(4 * s - 2, 0.05)"}})
    x = np.linspace(-0.05, 0.05, 20001)
    belief = special.expit(4 * x / 0.05**2)
    doubt = np.trapezoid(stats.norm.pdf(x, 2, 2) * stats.bernoulli.entropy(belief), x)
    assert assessed(study).entropy_drop == approx(math.log(2) - doubt, abs=1e-6)


@pytest.mark.parametrize(
    ("y", "event", "chance"),
    [
        ("normal(0, 1)", "y > 4.5", stats.norm.sf(4.5)),
        ("laplace(0, 1)", "y < -12", stats.laplace.cdf(-12)),
        ("poisson([100, 300, 800])", "sum(y) > 1360", stats.poisson.sf(1360, 1200)),
        ("binomial([100, 200], 0.3)", "sum(y) < 57", stats.binom.cdf(56, 300, 0.3)),
    ],
)
def test_the_tail_of_a_reading_that_a_later_output_depends_on(y, event, chance):
    outputs = {"y": y, "z": f"normal(s + 1e3 * ({event}), 0.1)"}
    row = assessed(study_of(outputs, protocol={"assumed": {"z": "normal(s, 0.1)"}}), tolerance=0.1)
    assert within_error(row, math.log(2) - chance * (1e5 - 50) / 2)
    assert row.stderr["total"] < 0.3 * chance * 1e5
    refuting = study_of({"y": y, "z": event}, protocol={"assumed": {"z": f"s and {event}"}})
    assert assessed(refuting).total == -math.inf


def test_tails_in_which_an_argument_turns_invalid_are_left_alone_and_named():
    outputs = {"y": "normal(7 + s, 1)", "z": "poisson(y)"}
    row = assessed(study_of(outputs, protocol={"assumed": {"z": "poisson(2 * y)"}}))
    assert within_error(row, assessed(study_of("normal(s, 1)")).total)
    assert says(row, "rare readings were not sought out")


def test_the_heavy_tail_of_a_count():
    study = study_of(
        "negative_binomial(1, 1e-6)", protocol={"assumed": {"x": "poisson(1 + s / 10)"}}
    )
    x = np.arange(2e4)
    ratio = x * math.log(1.1) - 0.1
    excess = stats.nbinom.pmf(x, 1e-6, 1e-6 / (1 + 1e-6)) @ np.logaddexp(0, -ratio)
    expected = math.log(2) - (math.log(1.1) - 0.1) / 2 - excess
    assert within_error(assessed(study, method="monte-carlo"), expected)


def test_simulate_says_that_a_wrong_model_can_hide_losses():
    study = study_of("bernoulli(1e-5)", protocol={"assumed": {"x": "bernoulli(1e-3 * s)"}})
    assert says(only(lg.simulate(study, cases=50)), "too rare to be drawn")
    assert not only(lg.simulate(study_of("bernoulli(1e-5)"), cases=50)).warnings
