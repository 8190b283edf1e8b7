"""Patterns far past the grid, against sums that are written out here."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from studies import PATTERNS, assessed, learnt, only, pixels, says, within_error

import leakgauge as lg

COUNTS = np.arange(400)
TRUTH, PRIOR = np.array([0.7, 0.3]), np.array([0.5, 0.5])


def one_pixel(dark, bright):
    return learnt(stats.poisson.pmf(COUNTS, [[dark], [bright]]) + 1e-300, TRUTH, PRIOR)


def test_pixels_that_all_differ_add_up_exactly():
    flux = np.linspace(0.5, 200, 300)
    study = pixels("poisson(flux * (1 + 0.2 * v))", 300, constants={"flux": flux})
    each = [one_pixel(rate, 1.2 * rate) for rate in flux]
    row = assessed(study)
    assert (row.total, row.method) == (approx(sum(each), abs=1e-8), "exact")
    assert row.initial_inaccuracy == approx(300 * stats.entropy(TRUTH, PRIOR))
    assert [row.total for row in lg.assess(study, by_entry=True).rows] == approx(each, abs=1e-10)
    bins = lg.assess(study, by_bin=True).rows
    assert [row.shown_alone for row in bins] == approx(each, abs=1e-10)
    assert [row.total - row.hidden_alone for row in bins] == approx(each, abs=1e-9)


@pytest.mark.parametrize("n", [1, 7])
def test_normal_noise_that_the_inspector_misjudges(n):
    protocol = {"assumed": {"x": "normal(v, 1.5)"}, "measurements": n}
    row = assessed(pixels("normal(v, 2)", 50, protocol=protocol))
    mean = np.linspace(-20, 21, 8001)
    true, believed = (stats.norm.pdf(mean, [[0], [1]], sd / n**0.5) for sd in (2, 1.5))
    total = TRUTH @ (true * (np.log(believed + 1e-300) - np.log(PRIOR @ believed + 1e-300))).sum(
        axis=1
    )
    assert row.total == approx(50 * total * (mean[1] - mean[0]), abs=1e-6)
    assert row.mismatch == approx(50 * n * (math.log(0.75) + 8 / 9 - 0.5), abs=1e-6)


@pytest.mark.parametrize(
    ("output", "rates"),
    [
        ("poisson(2 + 3 * roll(v, 7))", [(2, 5)] * 40),
        ("poisson(2 + 3 * v[10:30])", [(2, 5)] * 20),
        ("poisson(levels[v])", [(4, 9)] * 40),
        ("poisson(interp(curve, v / 2))", [(4, 6)] * 40),
        ("poisson(2 + swap @ v)", [(2, 5)] * 40),
        ("poisson(2 + v @ swap)", [(2, 5)] * 40),
        ("poisson(2 + tripled(v))", [(2, 5)] * 40),
        ("poisson(2 + flatten(image) * v)", [(2, 5)] * 20 + [(2, 3)] * 20),
        ("poisson([2 + v[3], 7, 1 + 5 * v[-1]])", [(2, 3), (1, 6)]),
        (
            {"r": "2 + 3 * v", "x": "poisson(r[::2])", "y": "poisson(2 * r[1::2])"},
            [(2, 5), (4, 10)] * 20,
        ),
    ],
)
def test_entries_are_followed_through_any_expression(output, rates):
    constants = {"levels": [4, 9], "curve": {0: 4, 1: 8}, "swap": 3 * np.eye(40)[::-1]}
    constants["image"] = np.repeat([[3.0], [1.0]], 20, axis=1)
    protocol = {"reveal": ["x", "y"]} if isinstance(output, dict) else {}
    study = pixels(
        output, 40, protocol, constants=constants, functions={"tripled": lambda v: 3 * v}
    )
    row = assessed(study)
    assert (row.total, row.method) == (approx(sum(one_pixel(*pair) for pair in rates)), "exact")


def test_small_groups_of_tied_entries_are_summed_group_by_group():
    row = assessed(pixels("poisson(1 + 2 * rebin(v, 3 * range(21)))", 60))
    channel = stats.poisson.pmf(COUNTS[:60], 1 + 2 * np.arange(4)[:, None])
    truth, prior = (stats.binom.pmf(range(4), 3, p) for p in (0.3, 0.5))
    assert (row.total, row.method) == (approx(20 * learnt(channel, truth, prior)), "exact")


def test_a_light_for_each_pixel_over_several_measurements():
    outputs = {"counts": "poisson(100 + 10 * v)", "x": "counts > 104"}
    row = assessed(pixels(outputs, 200, {"reveal": ["x"], "measurements": 6}))
    channel = stats.binom.pmf(range(7), 6, stats.poisson.sf(104, [[100], [110]]))
    assert (row.total, row.method) == (approx(200 * learnt(channel, TRUTH, PRIOR)), "exact")


def test_labelled_entries_and_secrets_that_compare_them():
    kinds = lg.Variable(size=30, values=["air", "foam"], truth=[0.7, 0.3], prior="uniform()")
    study = lg.Study(
        unit="nats",
        variables={"v": kinds},
        secrets={"all": "v", "first": "v[0]", "same": "v[0] == v[1]"},
        protocols={"p": lg.Protocol(outputs={"x": "poisson(where(v == 'foam', 5, 2))"})},
    )
    whole, first, same = lg.assess(study, tolerance=0.002).rows
    assert (whole.total, first.total) == approx((30 * one_pixel(2, 5), one_pixel(2, 5)))
    assert whole.corrective == approx(first.corrective)
    single = stats.poisson.pmf(COUNTS[:30], [[2], [5]])
    pairs = np.kron(single, single)
    p, q = (np.kron(x, x)[:, None] * pairs for x in (TRUTH, PRIOR))
    p, q = (x[[0, 1]] + x[[3, 2]] for x in (p, q))
    assert within_error(same, (p * np.log(2 * q / q.sum(axis=0))).sum())
    assert lg.observe(study, {"x": [[9] + [0] * 29]}).rows[0].map.startswith("foam, air, air")


def flips_of_a_count(size, flip, truth, prior):
    """The total about sum(v), when each bit is shown through noise: only their count matters."""
    ones = np.arange(size + 1)
    channel = [
        np.convolve(
            stats.binom.pmf(ones[: k + 1], k, 1 - flip),
            stats.binom.pmf(ones[: size - k + 1], size - k, flip),
        )
        for k in ones
    ]
    return learnt(channel, stats.binom.pmf(ones, size, truth), stats.binom.pmf(ones, size, prior))


def test_a_sum_of_entries_is_sampled_while_the_pattern_stays_exact():
    study = pixels("bernoulli(0.2 + 0.6 * v)", 60, secrets={"all": "v", "area": "sum(v)"})
    whole, area = lg.assess(study).rows
    assert (whole.method, area.method) == ("exact", "monte-carlo")
    assert within_error(area, flips_of_a_count(60, 0.2, 0.3, 0.5))
    assert within_error(area, whole.corrective, "corrective")


def test_a_sum_that_the_inspector_finds_rarer_than_floating_point():
    study = pixels("bernoulli(0.5 + 0 * v)", 40, prior=[1, 1e-40], secrets={"area": "sum(v)"})
    row = assessed(study, tolerance=1)
    assert row.initial_inaccuracy > 800
    assert row.total == approx(0, abs=1e-6)


def test_a_shared_variable_against_a_sum_over_the_count_of_ones():
    size, noise, chances = 80, np.array([0.1, 0.3]), np.array([[0.8, 0.2], [0.5, 0.5]])
    g = lg.Variable(values=noise, truth=chances[0], prior=chances[1], scope="measurement")
    row = assessed(pixels("bernoulli(g + (1 - 2 * g) * v)", size, {"variables": {"g": g}}))
    flips = np.arange(size + 1)[:, None]
    each = flips * np.log(noise) + (size - flips) * np.log1p(-noise)
    given = special.logsumexp(each, axis=1, b=chances[1])
    assert within_error(
        row, stats.binom.pmf(flips, size, noise) @ chances[0] @ given + size * math.log(2)
    )
    assert row.stderr["total"] <= 0.005
    assert (row.entropy_drop, says(row, "entropy_drop")) == (None, True)


def test_a_prior_that_ties_the_entries_has_a_sampled_initial_inaccuracy():
    density = lg.Variable(values=[0.2, 0.6], truth=[0.9, 0.1], prior="uniform()", scope="class")
    v = lg.Variable(size=40, values=[0, 1], truth="bernoulli(density)", prior="bernoulli(density)")
    protocols = {"p": lg.Protocol(outputs={"x": "v"})}
    study = lg.Study(
        variables={"density": density, "v": v}, secrets={"v": "v"}, protocols=protocols, unit="nats"
    )
    counts = stats.binom.pmf(np.arange(41)[:, None], 40, [0.2, 0.6])
    row = assessed(study, tolerance=0.05)
    assert 0 < row.stderr["initial_inaccuracy"] < 0.01
    assert within_error(
        row, stats.entropy(counts @ [0.9, 0.1], counts @ [0.5, 0.5]), "initial_inaccuracy"
    )
    assert row.remaining == 0


def shared(values, truth, prior, **keys):
    return lg.Variable(values=values, truth=truth, prior=prior, **keys)


def study_with(variables, secret, output, **protocol):
    protocols = {"p": lg.Protocol(outputs={"x": output}, **protocol)}
    return lg.Study(variables=variables, secrets={"s": secret}, protocols=protocols, unit="nats")


def test_a_rare_shared_state_counts_in_the_initial_inaccuracy():
    v = shared([0, 1], "bernoulli(0.02 + 0.88 * g)", "bernoulli(0.02)", size=400)
    study = study_with({"g": shared([0, 1], [1 - 1e-5, 1e-5], "uniform()"), "v": v}, "v", "v")
    logs = stats.binom.logpmf(np.arange(401)[:, None], 400, [0.02, 0.9])
    log_p = special.logsumexp(logs, axis=1, b=[1 - 1e-5, 1e-5])
    row = assessed(study, tolerance=1)
    assert within_error(row, np.exp(log_p) @ (log_p - logs[:, 0]), "initial_inaccuracy")
    assert row.stderr["initial_inaccuracy"] < row.initial_inaccuracy / 100


def test_rare_patterns_that_the_prior_rules_out_are_refused():
    v = shared([0, 1], "bernoulli(1 - 1e-8)", "g", size=40)
    with pytest.raises(lg.InputError, match="rules out some combinations"):
        lg.assess(study_with({"g": shared([0, 1], 1, "uniform()"), "v": v}, "v", "poisson(1 + v)"))


def test_a_rare_state_of_an_entry_that_the_inspector_omits_is_met():
    variables = {"g": shared([0, 1], "uniform()", "uniform()")}
    variables["hot"] = shared([0, 1], "bernoulli(1e-6)", [1, 0], size=40)
    row = assessed(study_with(variables, "g", "poisson(1 + 0.2 * g + 1000 * hot)"))
    rates = np.array([1, 1.2])
    loss = ((rates + 1000) * np.log(1 + 1000 / rates) - 1000).mean() + math.log(1e-6) - 1
    assert within_error(row, 40e-6 * loss, "mismatch")
    assert row.stderr["mismatch"] < row.mismatch / 5


def test_a_rare_shared_state_of_a_later_item_is_met():
    variables = {"c": shared([0, 1], "uniform()", "uniform()", scope="class")}
    variables["g"] = shared([0, 1], [1 - 1e-4, 1e-4], [1, 0])
    variables["k"] = shared([0, 1], "uniform()", "uniform()", size=40)
    output = "normal(3 * g + 0 * c * k, 1)"
    one, three = lg.assess(study_with(variables, "c", output, items=[1, 3]), tolerance=1).rows
    loss = 1e-4 * (40 * 4.5 + math.log(1e-4) - 1)
    assert within_error(one, loss, "mismatch")
    assert within_error(three, 3 * loss, "mismatch")
    assert three.stderr["mismatch"] < loss / 2


def test_a_function_that_ties_entries_only_now_and_then_is_not_taken_entry_by_entry():
    def pile_up(v):
        return np.where(v.sum(axis=-1, keepdims=True) > 5, 0 * v, v)

    row = assessed(pixels("pile_up(v)", 7, truth="bernoulli(0.1)", functions={"pile_up": pile_up}))
    lost = stats.binom.pmf([0, 6, 7], 7, 0.1).sum()
    assert row.total == approx(7 * math.log(2) - lost * math.log(9))


def asks_for_the_type(v):
    return v / (1 + (v.sum(axis=1, keepdims=True) if isinstance(v, np.ndarray) else v))


def asks_for_the_exact_type(v):
    return v / (1 + (v.sum(axis=1, keepdims=True) if type(v) is np.ndarray else v))


def catches_errors(v):
    try:
        return v / (1 + v.sum(axis=1, keepdims=True))
    except Exception:
        return v / (1 + v)


@pytest.mark.parametrize("f", [asks_for_the_type, asks_for_the_exact_type, catches_errors])
def test_a_function_that_ties_only_real_arrays_is_not_taken_entry_by_entry(f):
    patterns = (np.arange(16)[:, None] >> np.arange(4)) & 1
    lit = 0.1 + 0.8 * patterns / (1 + patterns.sum(axis=1, keepdims=True))
    channel = np.where(patterns, lit[:, None], 1 - lit[:, None]).prod(axis=2)
    row = assessed(pixels("bernoulli(0.1 + 0.8 * f(v))", 4, functions={"f": f}))
    assert row.total == approx(learnt(channel, TRUTH[patterns].prod(axis=1), np.full(16, 1 / 16)))


def test_a_rare_entry_that_another_shared_state_explains_adds_no_initial_inaccuracy():
    v = shared([0, 1], *(f"bernoulli(where(g, 0.01, {x}))" for x in (1e-7, 1e-300)), size=400)
    study = study_with({"g": shared([0, 1], "uniform()", "uniform()"), "v": v}, "v", "v")
    log_p, log_q = (
        special.logsumexp(stats.binom.logpmf(np.arange(401)[:, None], 400, [x, 0.01]), 1, b=0.5)
        for x in (1e-7, 1e-300)
    )
    row = assessed(study, tolerance=1)
    assert within_error(row, np.exp(log_p) @ (log_p - log_q), "initial_inaccuracy")


def test_the_initial_inaccuracy_of_a_shared_state_beside_rare_entries_is_within_its_error():
    variables = {"g": shared([0, 1], [0.6, 0.4], [1, 1e-30])}
    variables["v"] = shared([0, 1], "bernoulli(0.001)", "uniform()", size=20)
    row = assessed(study_with(variables, ["g", "v"], "v"), tolerance=1)
    gap = stats.entropy([0.6, 0.4], [1, 1e-30]) + 20 * stats.entropy([0.999, 0.001], [0.5, 0.5])
    assert within_error(row, gap, "initial_inaccuracy")


def test_a_step_between_shared_states_does_not_leak_through_the_weights_of_rare_entries():
    v = shared([0, 1], "bernoulli(where(g, 1e-7, 0.5))", "bernoulli(1e-200)", size=400)
    study = study_with({"g": shared([0, 1], [0.02, 0.98], "uniform()"), "v": v}, "v", "v")
    gaps = [400 * stats.entropy([1 - x, x], [1, 1e-200]) for x in (0.5, 1e-7)]
    gap = np.dot([0.02, 0.98], gaps) - stats.entropy([0.02, 0.98])
    assert within_error(assessed(study, tolerance=100), gap, "initial_inaccuracy")


@pytest.mark.parametrize("seed", range(4))
def test_one_odd_entry_among_many_with_rare_states_is_met(seed):
    laws = (f"bernoulli(where(range(400) == 0, {x}, 0.01))" for x in (1e-4, 1e-250))
    variables = {
        "g": shared([0, 1], "uniform()", "uniform()"),
        "v": shared([0, 1], *laws, size=400),
    }
    row = assessed(study_with(variables, "g", "normal(100 * v + 0.01 * g, 1)"), seed=seed)
    assert within_error(row, stats.entropy([1 - 1e-4, 1e-4], [1, 1e-250]), "corrective")
    assert row.stderr["corrective"] < row.corrective / 4


def test_a_rare_entry_is_met_in_a_rare_shared_state():
    chances = [0.01, *[0.11] * 9]
    prior = "bernoulli(where(g == 0 and c == 1 and range(100) == 0, 1e-250, 0.01))"
    variables = {
        "c": shared([0, 1], "uniform()", "uniform()"),
        "g": shared(list(range(10)), chances, chances),
        "v": shared([0, 1], "bernoulli(0.01)", prior, size=100),
    }
    row = assessed(study_with(variables, "c", "v", reveal=["x", "g"]), tolerance=1)
    believed = np.array([[0.99, 0.01], [1, 1e-250]])
    assert within_error(row, 0.01 * np.mean(np.log(believed / believed.mean(0)) @ [0.99, 0.01]))
    assert row.stderr["total"] < -row.total / 2


def test_a_prior_that_rules_out_only_the_pattern_without_a_hole_is_found_out():
    v = shared([0, 1], "bernoulli(0.6)", "bernoulli(where(range(30) == hole, 0, 0.5))", size=30)
    variables = {"hole": shared(list(range(30)), "uniform()", "uniform()"), "v": v}
    with pytest.raises(lg.InputError, match="rules out some combinations"):
        lg.assess(study_with(variables, "v", "bernoulli(0.1 + 0.8 * v)"))
    row = assessed(study_with(variables, "v[0]", "v"), tolerance=1)
    assert row.corrective == math.inf
    assert says(row, "only tried at random")


def test_a_public_setting_may_be_redrawn_any_number_of_times():
    g = lg.Variable(values=[1, 2, 3], truth="uniform()", prior="uniform()", scope="measurement")
    protocol = {"variables": {"g": g}, "reveal": ["g", "x"], "measurements": 12}
    row = assessed(pixels("poisson(g * (1 + v))", 30, protocol), tolerance=0.05)
    exposures = np.polynomial.polynomial.polypow([0, 1 / 3, 1 / 3, 1 / 3], 12)
    assert within_error(
        row, 30 * sum(p * one_pixel(t, 2 * t) for t, p in enumerate(exposures) if p)
    )


def test_a_rare_impossible_reading_in_one_entry_is_found():
    g = lg.Variable(values=[1, 2], truth="uniform()", prior="uniform()")
    protocol = {
        "variables": {"g": g},
        "assumed": {"x": "poisson(g * v * (range(30) > 0) + (range(30) > 0))"},
    }
    row = assessed(
        pixels("poisson(where(range(30) > 0, 1 + g * v, 1e-9))", 30, protocol), tolerance=1
    )
    assert (row.total, row.mismatch) == (None, math.inf)


def test_the_best_test_and_the_rule_for_a_hoax_on_a_few_pixels():
    outputs = {"x": "normal(v - a, 1)", "chi": "sum(x ** 2)"}
    study = lg.Study(
        variables={
            "a": lg.Variable(
                size=500, values=[0, 1], truth="uniform()", prior="uniform()", scope="class"
            ),
            "v": lg.Variable(size=500, values=[0, 1], truth="a", prior="a"),
        },
        secrets={"a": "a"},
        hoaxes={"few": {"v": "a + (range(500) < 4)"}},
        protocols={"p": lg.Protocol(outputs=outputs, accept="chi < 540")},
    )
    row = only(lg.compare(study, tolerance=0.01))
    assert row.leak == 0
    assert within_error(row, stats.norm.sf(stats.norm.isf(0.01) - 2), "best_detection")
    assert within_error(row, stats.chi2.cdf(540, 500), "completeness")
    assert within_error(row, stats.ncx2.sf(540, 500, 4), "detection")


def test_a_hoax_may_move_a_shared_variable_off_its_values():
    g = lg.Variable(values=[1, 2], truth=1, prior="uniform()")
    study = pixels("normal(g + 0 * v, 1)", 100, {"variables": {"g": g}}, hoaxes={"h": {"g": 1.2}})
    row = only(lg.compare(study, tolerance=0.02))
    assert within_error(row, stats.norm.sf(stats.norm.isf(0.01) - 2), "best_detection")


def test_bounds_add_up_over_the_entries_where_they_can():
    study = pixels("bernoulli(0.2 + 0.6 * v)", 100, secrets={"all": "v", "one": "v[5]"})
    whole, one = lg.bounds(study).rows
    capacity = math.log(2) - stats.entropy([0.2, 0.8])
    assert (whole.capacity, whole.epsilon) == approx((100 * capacity, 100 * math.log(4)), abs=1e-4)
    assert whole.min_entropy_leakage == approx(100 * math.log(1.6))
    assert (whole.least, says(whole, "least and most could not")) == (None, True)
    assert one.least < one.total < one.most
    rows = lg.assess(study, secret="one", by_value=True).rows
    assert [row.total for row in rows] == approx([capacity] * 2)


def test_by_value_names_the_secret_whose_values_are_too_rare():
    study = pixels("poisson(5 + v)", 60, secrets={"one": "v[0]", "area": "sum(v)"})
    with pytest.raises(lg.TooLargeError, match=r"secret area are too many.*with a threshold"):
        lg.assess(study, by_value=True)


def test_observe_follows_each_entry():
    rng = np.random.default_rng(1)
    image = rng.integers(2, size=100)
    counts = rng.poisson(3 + 4 * image, (3, 100))
    study = pixels("poisson(3 + 4 * v)", 100, constants={"image": image})
    logs = stats.poisson.logpmf(counts[..., None], [3, 7]).sum(axis=0)
    chances = special.softmax(logs, axis=1)
    for actual in (image, "image", ",".join(map(str, image))):
        row = lg.observe(study, {"x": counts}, actual={"v": actual}).rows[-1]
        assert row.learning == approx(np.log(2 * chances[range(100), image]).sum())
    assert [entry["1"] for entry in row.posterior_by_entry] == approx(chances[:, 1])
    assert row.entropy_drop == approx(100 * math.log(2) - stats.entropy(chances, axis=1).sum())
    assert row.class_learning == approx((np.log(2 * chances) @ TRUTH).sum())
    assert not says(row, "wildly")
    assert says(lg.observe(study, {"x": 3 * counts}).rows[-1], "wildly")


def test_simulate_counts_the_share_of_wrong_entries():
    found = lg.simulate(pixels("bernoulli(0.2 + 0.6 * v)", 50), cases=400)
    assert within_error(only(found), 0.2, "map_error_mean")
    paths = found.trajectories["p", "v"]
    assert (paths.map[:, 0] != paths.actual).mean(axis=1) == approx(paths.map_error[:, 0])


def test_scalars_that_nothing_ties_together():
    row = assessed(lg.load(PATTERNS / "named_pixels.toml"), unit="nats")
    channels = (stats.poisson.pmf(COUNTS[:90], [[0.3 * k], [0.7 * k]]) for k in range(5, 29))
    total = sum(learnt(channel, [0.8, 0.2], PRIOR) for channel in channels)
    assert (row.total, row.method) == (approx(total), "exact")


def test_cells_that_all_entries_together_see_into():
    def warns(cells):
        g = lg.Variable(
            values={"from": 1, "to": 2, "cells": cells}, truth="uniform()", prior="uniform()"
        )
        study = pixels("normal(g + 0.1 * v, 0.25)", 25, {"variables": {"g": g}})
        return says(assessed(study, tolerance=9), "cells of g are too coarse")

    assert (warns(6), warns(20)) == (True, False)  # 25 readings give g to 0.05


def test_the_digits_do_not_depend_on_the_threads():
    study, options = lg.load(PATTERNS / "radiograph.toml"), {"protocol": "source", "tolerance": 1}
    one, two = (lg.assess(study, secret=["pattern", "corner"], jobs=n, **options) for n in (1, 2))
    assert one.to_json() == two.to_json()
