"""Stages with continuous variables, patterns and hidden vectors, against closed forms."""

import math
from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats
from studies import assessed, learnt, only, pixels, says, study_of, within_error

import leakgauge as lg

REAL = {"from": -math.inf, "to": math.inf}


def normal_secret(protocols, **more):
    s = {"values": REAL, "truth": "normal(0, 1)", "prior": "normal(0, 1)"}
    variables = {"s": s} | dict.fromkeys(more.get("others", ""), s)
    return lg.Study(unit="nats", variables=variables, secrets={"s": "s"}, protocols=protocols)


def once(value, scope="item"):
    return {"value": value, "scope": scope}


def told(precision):
    return math.log1p(precision) / 2


def of_light(chance):
    """What a light tells of a standard Normal secret."""
    mean = integrate.quad(lambda s: stats.norm.pdf(s) * chance(s), -9, 9, points=[0.3])[0]
    noise = integrate.quad(
        lambda s: stats.norm.pdf(s) * stats.bernoulli.entropy(chance(s)), -9, 9, points=[0.3]
    )
    return stats.bernoulli.entropy(mean) - noise[0]


def test_a_revealed_reading_counts_once_beside_a_continuous_secret():
    study = normal_secret({"p": {"outputs": {"r": once("normal(s, 1)"), "x": "normal(s, 2)"}}})
    row = assessed(study, measurements=12)
    assert row.total == approx(told(1 + 12 / 4), abs=1e-6 + 4 * row.stderr["total"])


def test_the_noise_of_a_hidden_reference_never_averages_out():
    outputs = {"r": once("normal(0, 1)"), "x": "normal(s, 2)", "gap": "x - r"}
    row = assessed(normal_secret({"p": {"outputs": outputs, "reveal": "gap"}}), measurements=12)
    assert row.total == approx(told(1 / (1 + 4 / 12)), abs=1e-6 + 4 * row.stderr["total"])


def test_combined_protocols_beside_three_unknowns():
    parts = {
        "a": {"outputs": {"x": "normal(s + u + v, 1)"}},
        "b": {"outputs": {"x": "normal(u, 2)"}},
    }
    study = normal_secret(parts | {"p": {"combine": {"a": 1, "b": 6}}}, others="uv")
    row = assessed(study, protocol="p", measurements=2, tolerance=0.01)
    assert within_error(row, told(1 / (1 / 2 + 1 + 1 / (1 + 12 / 4))))


def test_a_verdict_on_a_continuous_secret():
    protocol = {"outputs": {"x": "normal(s, 2)"}, "accept": "x < 0.3", "reveal": "accept"}
    row = assessed(normal_secret({"p": protocol}), measurements=25)
    assert row.total == approx(of_light(lambda s: stats.norm.cdf(0.3, s, 2 / 5)), abs=1e-6)


def test_a_vote_of_lights_on_a_continuous_secret():
    outputs = {"x": "normal(s, 2)", "green": "x < 0.3"}
    protocol = {"outputs": outputs, "accept": "green > 0.5", "reveal": "accept"}
    row = assessed(normal_secret({"p": protocol}), measurements=301)
    expected = of_light(lambda s: stats.binom.sf(150, 301, stats.norm.cdf(0.3, s, 2)))
    assert (row.method, row.total) == ("exact", approx(expected, abs=1e-6))


def test_observing_a_vote_gives_the_density_of_a_continuous_secret():
    outputs = {"x": "normal(s, 2)", "green": "x < 0.3"}
    protocol = {"outputs": outputs, "accept": "green > 0.5", "reveal": "accept", "measurements": 15}
    result = lg.observe(normal_secret({"p": protocol}), {"accept": [1]}, actual={"s": 0.123})
    (row,), s = result.rows, np.linspace(-8, 8, 160_001)

    def passes(s):
        return stats.binom.sf(7, 15, stats.norm.cdf(0.3, s, 2))

    evidence = np.trapezoid(joint := stats.norm.pdf(s) * passes(s), s)
    assert row.learning == approx(math.log(passes(0.123) / evidence), abs=1e-9)
    assert row.map == approx(s[joint.argmax()], abs=0.01)
    values, density = (np.array(row.posterior_density[key]) for key in ("values", "density"))
    assert density == approx(stats.norm.pdf(values) * passes(values) / evidence, rel=1e-8)
    assert row.posterior is None
    assert result.plot().axes


def test_observing_two_continuous_secrets_together_gives_draws():
    parts = {"a": {"outputs": {"x": "normal(s + u, 1)", "green": "x < 0"}, "reveal": "green"}}
    variables = normal_secret(parts, others="u").variables
    protocols = parts | {"p": {"combine": {"a": 2}}}
    study = lg.Study(
        unit="nats", variables=variables, secrets={"both": ["s", "u"]}, protocols=protocols
    )
    actual = {"s": -0.4, "u": -0.3}
    (row,) = lg.observe(study, {"a.green": [1, 1]}, protocol="p", actual=actual).rows
    evidence = 1 / 4 + math.asin(2 / 3) / (2 * math.pi)  # a quadrant, at a correlation of 2 / 3
    assert row.learning == approx(math.log(stats.norm.cdf(0.7) ** 2 / evidence), abs=1e-6)
    assert row.map is None
    assert np.mean(row.posterior_draws["s"]) < -0.3


def test_the_same_continuous_items_are_followed_to_a_vote_at_each_count():
    outputs = {"x": "normal(s, 2)", "green": "x < 0.3"}
    study = normal_secret({"p": {"outputs": outputs, "accept": "green > 0.5", "reveal": "accept"}})
    last = lg.simulate(study, measurements=9, cases=2000).rows[-1]
    expected = of_light(lambda s: stats.binom.sf(4, 9, stats.norm.cdf(0.3, s, 2)))
    assert last.learning_mean == approx(expected, abs=4 * last.stderr["learning_mean"])


@pytest.mark.long
def test_many_lights_beside_three_unknowns_are_summed_one_by_one():
    outputs = {"x": "poisson(4 * exp(0.3 * (s + u + v)))", "green": "x < 4"}
    parts = {"a": {"outputs": outputs, "reveal": "green"}}
    study = normal_secret(parts | {"p": {"combine": {"a": 7}}}, others="uv")
    row = assessed(study, protocol="p", tolerance=0.02)
    z, w = np.polynomial.hermite_e.hermegauss(60)
    on = stats.poisson.cdf(3, 4 * np.exp(0.3 * (z[:, None] + math.sqrt(2) * z)))
    given_s = stats.binom.pmf(np.arange(8)[:, None, None], 7, on) @ (w := w / w.sum())
    assert within_error(row, stats.entropy(given_s @ w) - stats.entropy(given_s) @ w)


def test_a_search_halves_a_continuous_range():
    choices = {"level": {"from": 0, "to": 1, "step": 1 / 16}}
    study = study_of("s < level", {"from": 0, "to": 1}, protocol={"choices": choices}, unit="bits")
    totals = [row.total for row in lg.assess(study, measurements=[1, 3, 5]).rows]
    assert totals == approx([1, 3, 4], abs=1e-6)
    assert within_error(assessed(study, measurements=3, method="monte-carlo"), 3)
    last = lg.simulate(study, measurements=3, cases=64).rows[-1]
    assert (last.learning_mean, last.entropy_drop_mean) == approx((3, 3), abs=1e-6)
    assert says(last, "nodes of a quadrature")


def test_a_chooser_beside_three_unknowns_is_refused_with_a_way_round():
    protocol = {"choices": {"k": [1, 2]}, "outputs": {"x": "normal(k * s + u + v, 1)"}}
    with pytest.raises(lg.TooLargeError, match=r"'choices'.*Give them 'cells'"):
        lg.assess(normal_secret({"p": protocol}, others="uv"))


def test_combined_protocols_on_a_long_pattern_add_their_counts():
    parts = {
        "a": {"outputs": {"x": "poisson(1 + v)"}},
        "b": {"outputs": {"x": "poisson(2 + 2 * v)"}},
    }
    whole = pixels("poisson(7 + 7 * v)", 400)
    protocols = parts | {"p": {"combine": {"a": 1, "b": 3}}}
    study = lg.Study(unit="nats", variables=whole.variables, protocols=protocols)
    row = assessed(study, protocol="p", measurements=2)
    assert row.total == approx(assessed(whole, measurements=2).total, abs=1e-7)


@pytest.mark.parametrize("reveal", [["x"], ["x", "r"]])
def test_each_pixel_has_its_own_reference(reveal):
    outputs = {"r": once("poisson(1 + v)"), "h": "poisson(1 + 2 * v)", "x": "h > r"}
    row = assessed(pixels(outputs, 300, {"reveal": reveal}), measurements=3)
    r, lights = np.arange(40), np.arange(4)[:, None]
    joint = [
        stats.poisson.pmf(r, 1 + v) * stats.binom.pmf(lights, 3, stats.poisson.sf(r, 1 + 2 * v))
        for v in (0, 1)
    ]
    channel = [x.ravel() if "r" in reveal else x.sum(axis=1) for x in joint]
    assert row.total == approx(300 * learnt(channel, [0.7, 0.3], [0.5, 0.5]), abs=1e-6)


def test_a_verdict_on_a_short_pattern_and_its_refusal_on_a_long_one():
    protocol = {"accept": "sum(x) < 7.1", "reveal": "accept"}
    row = assessed(pixels("poisson(1 + 2 * v)", 4, protocol), measurements=5, tolerance=0.002)
    ones = np.array([sum(bits) for bits in product([0, 1], repeat=4)])
    passes = stats.poisson.cdf(35, 5 * (4 + 2 * ones))
    truth, prior = 0.3**ones * 0.7 ** (4 - ones), np.full(16, 1 / 16)
    assert within_error(row, learnt(np.transpose([passes, 1 - passes]), truth, prior))
    with pytest.raises(lg.TooLargeError, match=r"one verdict.*fewer entries"):
        lg.assess(pixels("poisson(1 + 2 * v)", 400, protocol))


def templates(vector):
    """The sum of a Poisson vector is a Poisson count, so the scalar study is exact."""
    shape, total = ("[1, 2, 3]", "sum") if vector else ("6", "")
    outputs = {
        "template": once(f"poisson({shape} * (1 + c))", "class"),
        "counts": f"poisson({shape} * (1 + c + s))",
        "green": f"{total}(counts) - {total}(template) < 3",
    }
    fair = {"values": [0, 1], "truth": "uniform()", "prior": "uniform()"}
    return lg.Study(
        variables={"c": fair | {"scope": "class"}, "s": fair | {"truth": [0.8, 0.2]}},
        secrets={"s": "s"},
        hoaxes={"more": {"s": 2}},
        protocols={"p": {"outputs": outputs, "reveal": "green", "accept": "green > 0.5"}},
    )


@pytest.mark.parametrize(("n", "items"), [(1, 1), (4, 1), (2, 3), (70, 1)])
def test_a_hidden_spectrum_as_template(n, items):
    exact = assessed(templates(False), measurements=n, items=items)
    row = assessed(templates(True), measurements=n, items=items, tolerance=0.01)
    assert (exact.method, row.method) == ("exact", "monte-carlo")
    assert row.stderr["total"] <= 0.01
    assert all(within_error(row, getattr(exact, x), x) for x in ("total", "natural", "mismatch"))
    assert says(row, "is stood for by") == (items > 1 or n > 63)


def test_a_hidden_spectrum_in_the_other_commands():
    exact, row = (only(lg.compare(templates(x), measurements=3)) for x in (False, True))
    assert all(within_error(row, getattr(exact, x), x) for x in ("completeness", "detection"))
    data = {"green": [1, 0, 0, 1], "item": [1, 1, 2, 2], "s": [0, 0, 1, 1]}
    exact, row = (lg.observe(templates(x), data).rows[-1] for x in (False, True))
    assert within_error(row, exact.learning, "learning")
    last = lg.simulate(templates(True), measurements=3, cases=500).rows[-1]
    assert within_error(last, assessed(templates(False), measurements=3).total, "learning_mean")


def test_a_revealed_spectrum_that_is_taken_once():
    outputs = {"r": once("poisson([1, 2] * (1 + s))", "class"), "x": "poisson(3 * (1 + s))"}
    s = {"values": [0, 1], "truth": "uniform()", "prior": "uniform()", "scope": "class"}
    study = lg.Study(unit="nats", variables={"s": s}, protocols={"p": {"outputs": outputs}})
    row = assessed(study, measurements=2, items=2)
    channel = stats.poisson.pmf(np.arange(200), [[15], [30]])
    assert row.total == approx(learnt(channel), abs=1e-8 + 4 * row.stderr["total"])


def test_many_rounded_readings_beside_a_hidden_offset():
    fill = {"values": [0, 1, 2], "truth": "uniform()", "prior": "uniform()"}
    outputs = {"tare": once("normal(0, 1)"), "mass": "normal(s + tare, 2)", "y": "round(mass / 3)"}
    study = lg.Study(
        unit="nats", variables={"s": fill}, protocols={"p": {"outputs": outputs, "reveal": "y"}}
    )
    tare, rng = np.linspace(-6, 6, 241), np.random.default_rng(0)
    means = np.add.outer([0, 1, 2], tare)
    edges = np.r_[-np.inf, 3 * np.arange(-4.5, 6), np.inf]
    chances = np.diff(stats.norm.cdf(edges, means[..., None], 2))
    weights = stats.norm.pdf(tare) / stats.norm.pdf(tare).sum()
    s, t = rng.integers(3, size=20_000), rng.choice(len(tare), 20_000, p=weights)
    counts = rng.multinomial(200, chances[s, t])
    logs = np.einsum("ck,stk->cst", counts, np.log(chances + 1e-300), optimize=True)
    given = np.exp(logs - logs.max(axis=(1, 2), keepdims=True)) @ weights
    learning = np.log(given[np.arange(len(s)), s] / given.mean(axis=1))
    row = assessed(study, measurements=200)
    assert abs(row.total - learning.mean()) < 4 * np.hypot(row.stderr["total"], stats.sem(learning))


@pytest.mark.parametrize(("low", "high"), [(0, 50), (49.93, 49.95)])
def test_a_sharp_verdict_on_a_continuous_secret(low, high):
    """The first turns just at a panel's end, and few outcomes pass the second."""
    t = {"values": {"from": 0.2, "to": 0.8}, "truth": "uniform()", "prior": "uniform()"}
    rule = {"accept": f"{low} <= c <= {high}", "reveal": "accept"}
    protocols = {"p": {"outputs": {"c": "poisson(100 * t)"}, **rule}}
    n = 200_000
    counts = stats.poisson(100 * n * (0.2 + 0.6 * (np.arange(50_000) + 0.5) / 50_000))
    passes = (counts.cdf(round(high * n)) - counts.cdf(round(low * n) - 1)).clip(0, 1)
    expected = stats.bernoulli.entropy(passes.mean()) - stats.bernoulli.entropy(passes).mean()
    row = assessed(lg.Study(unit="nats", variables={"t": t}, protocols=protocols), measurements=n)
    assert (row.method, row.total) == ("exact", approx(expected, abs=1e-6))


def test_the_first_of_two_equal_settings_is_picked_for_a_continuous_secret():
    """Cells keep the prior's symmetry, by which the third step has ties; nodes do not."""

    def total(**cells):
        t = {"values": {"from": 0.2, "to": 0.8, **cells}, "truth": "normal(0.42, 0.06)"}
        outputs = {"x": "normal(t, 0.01)", "green": "x < level"}
        choices = {"level": {"from": 0.25, "to": 0.75, "step": 0.05}}
        protocols = {"p": {"choices": choices, "outputs": outputs, "reveal": "green"}}
        study = lg.Study(variables={"t": t | {"prior": "uniform()"}}, protocols=protocols)
        return assessed(study, measurements=3).total

    assert total() == approx(total(cells=2400), abs=1e-4)


def with_a_shown_sign(**more):
    """The setting that matches the sign of r shows s nine times in ten, and the other nothing."""
    outputs = {
        "r": once("normal(0, 1)"),
        "x": "bernoulli(where((g == 1) == (r > 0), 0.1 + 0.8 * s, 0.5))",
    }
    return study_of(outputs, protocol={"choices": {"g": [0, 1]}}, **more)


def test_a_chooser_heeds_a_continuous_reading_that_is_shown_once():
    row = assessed(with_a_shown_sign())
    assert row.total == approx(learnt([[0.9, 0.1], [0.1, 0.9]]), abs=1e-6 + 4 * row.stderr["total"])


def test_settings_follow_from_a_continuous_reading_in_the_data():
    row = only(lg.observe(with_a_shown_sign(), {"r": [0.37], "x": [1]}))
    assert list(row.posterior.values()) == approx([0.1, 0.9])


@pytest.mark.long
def test_a_verdict_on_readings_behind_a_redrawn_continuous_variable():
    u = {"values": REAL, "truth": "normal(0, 1)", "scope": "measurement"}
    rule = {"variables": {"u": u}, "accept": "z < 0.4", "reveal": "accept"}
    study = study_of({"z": "normal(u + s, 1)"}, protocol=rule)
    passes = stats.norm.cdf(0.4, [0, 1], (2 / 9) ** 0.5)
    row = assessed(study, measurements=9, tolerance=0.03)
    assert within_error(row, learnt(np.transpose([passes, 1 - passes])))


def test_the_error_holds_the_noise_that_particles_share():
    """Only the total of the hidden spectrum matters, so one count stands for it exactly."""

    def compared(rates, **options):
        outputs = {
            "r": once(f"poisson({rates})", "class"),
            "c": f"poisson((1 + 0.3 * s) * {rates})",
            "g": "sum(c) - sum(r) < 10" if isinstance(rates, list) else "c - r < 10",
        }
        study = study_of(outputs, protocol={"reveal": "g"}, hoaxes={"h": {"s": 2}})
        return only(lg.compare(study, measurements=100, **options))

    row, exact = compared([30, 32], tolerance=0.01), compared(62)
    assert exact.method == "exact"
    assert within_error(row, exact.best_detection, "best_detection")


@pytest.mark.parametrize(("width", "n"), [(0.01, 1), (0.05, 2)])
def test_a_chooser_among_narrow_lines(width, n):
    """The first step is a tie, and the second is decided by 2e-5 nats."""

    def total(**cells):
        s = {"values": {"from": 0, "to": 1, **cells}, "truth": "normal(0.3, 0.07)"}
        outputs = {"x": f"bernoulli(0.02 + 0.9 * exp(-((s - at) / {width}) ** 2))"}
        protocols = {"p": {"choices": {"at": [0.3, 0.5, 0.7]}, "outputs": outputs}}
        study = lg.Study(variables={"s": s | {"prior": "uniform()"}}, protocols=protocols)
        return assessed(study, measurements=n).total

    assert total() == approx(total(cells=4000), abs=1e-5)


@pytest.mark.long
def test_nodes_reach_a_posterior_that_a_wrong_likelihood_puts_far_out():
    """The inspector ends up 10 standard deviations out in their prior."""
    protocol = {
        "choices": {"sd": [1, 2]},
        "outputs": {"x": "normal(s + 20, sd)"},
        "assumed": {"x": "normal(s, sd)"},
    }
    study, expected = normal_secret({"p": protocol}), told(1) - 10**2
    assert within_error(assessed(study, method="monte-carlo", tolerance=1), expected)
    assert within_error(lg.simulate(study, cases=256).rows[-1], expected, "learning_mean")


@pytest.mark.long
def test_many_lights_under_a_wrong_likelihood_are_followed_far_out():
    outputs = {"x": "poisson(20 * exp(0.03 * s))", "green": "x > 20"}
    assumed = {"x": "poisson(12 * exp(0.03 * s))"}
    study = normal_secret({"p": {"outputs": outputs, "assumed": assumed, "reveal": "green"}})
    s, lights = np.linspace(-8, 30, 1901), np.arange(301)[:, None]
    true, believed = (
        stats.binom.logpmf(lights, 300, stats.poisson.sf(20, rate * np.exp(0.03 * s)))
        for rate in (20, 12)
    )
    prior = special.log_softmax(-(s**2) / 2)
    learning = believed - special.logsumexp(believed + prior, axis=1, keepdims=True)
    row = assessed(study, measurements=300, method="monte-carlo", tolerance=1)
    assert within_error(row, (np.exp(true + prior) * learning).sum())
