"""Epsilon at a delta and between neighbours: closed forms, plain sums and dp_accounting."""

import json
import math
import re
from functools import reduce
from itertools import permutations, product

import mpmath
import numpy as np
import oracle
import pytest
from dp_accounting.pld import privacy_loss_distribution as peer
from pytest import approx
from scipy import optimize, stats
from studies import EXAMPLES, only, pixels, says, study_of

import leakgauge as lg
from leakgauge import limits
from leakgauge.analysis import rations
from leakgauge.measures import composition, worst_pair


@pytest.fixture(autouse=True)
def other_fields_are_quick(monkeypatch):
    monkeypatch.setattr(rations, "SEARCH_TERMS", 1e4)
    monkeypatch.setattr(rations, "SUM_TERMS", 1e5)
    monkeypatch.setattr(rations, "DRAW_TERMS", 1e4)


def bounded(study, **options):
    return only(lg.bounds(study, tolerance=1, jobs=1, **options))


def least(excess, top):
    """Where a falling function meets 0, from 0 on."""
    return 0.0 if excess(0) <= 0 else optimize.bisect(excess, 0, top, xtol=1e-11)


def gaussian(shift, delta):
    def excess(x):
        with mpmath.workdps(40):
            x = mpmath.mpf(x)
            p, q = (mpmath.ncdf(side * shift / 2 - x / shift) for side in (1, -1))
            return float((p - mpmath.exp(x) * q) / delta - 1)

    return least(excess, shift**2 + 50 * shift)


def by_definition(channel, delta, pairs=None):
    channel = np.asarray(channel)
    p, q = channel[np.transpose(pairs or [*permutations(range(len(channel)), 2)])]

    def excess(x):
        return np.maximum(p - math.exp(x) * q, 0).sum(axis=1).max() - delta

    return math.inf if excess(700) > 0 else least(excess, 700)


def repeated(channel, n):
    return [reduce(np.kron, [row] * n) for row in channel]


def is_just_above(row, true):
    return true - 1e-9 <= row.epsilon <= true + 1e-4 and not says(row, "upper bound")


def stated_range(row):
    (gap,) = re.findall(r"up to (\S+) too high", " ".join(row.warnings))
    return row.epsilon - float(gap), row.epsilon


@pytest.mark.parametrize(
    ("sd", "delta", "true"), [(1, 1e-6, 4.886554), (0.1, 1e-6, 96.717272), (100, 0.01, 0)]
)
def test_cases_on_which_accountants_have_failed(sd, delta, true):
    row = bounded(study_of(f"normal(s, {sd})"), delta=delta)
    assert true - 5e-7 <= row.epsilon <= true + 1e-4 * bool(true)


@pytest.mark.parametrize(
    ("sd", "n", "delta"),
    [(20, 1000, 1e-10), (1, 1, 1e-30), (1, 1, 1e-300), (0.1, 1, 0.999), (1e4, 10**9, 1e-6)],
)
def test_a_sum_of_normal_readings(sd, n, delta):
    row = bounded(study_of(f"normal(s, {sd})"), measurements=n, delta=delta)
    assert is_just_above(row, gaussian(math.sqrt(n) / sd, delta))


@pytest.mark.parametrize("delta", [0.5, 1e-6, 1e-15, 1e-30])
def test_the_entries_of_a_vector_and_other_outputs_compose(delta):
    outputs = {"x": "normal(s * w, 40)", "y": "normal(s, 20)"}
    study = study_of(outputs, constants={"w": [1, 2, 2, 0]})
    row = bounded(study, measurements=1000, delta=delta)
    assert is_just_above(row, gaussian(math.sqrt(1000 * 13) / 40, delta))


@pytest.mark.parametrize(
    ("n", "p", "delta"),
    [(1000, 0.48, 1e-6), (1000, 0.48, 1e-30), (20, 0.25, 1e-6), (10**8, 0.4999, 1e-10)],
)
def test_composed_answers_are_a_binomial_count(n, p, delta):
    study = study_of("categorical(t[s])", constants={"t": [[p, 1 - p], [1 - p, p]]})
    reach = 15 * math.sqrt(n)
    counts = np.arange(max(0, int(n / 2 - reach)), min(n, int(n / 2 + reach)) + 1)
    true = by_definition(stats.binom.pmf(counts, n, [[p], [1 - p]]), delta, [(0, 1)])
    assert is_just_above(bounded(study, measurements=n, delta=delta), true)


@pytest.mark.parametrize(
    ("outputs", "n", "make"),
    [
        ({"x": "laplace(s, 20)"}, 1000, lambda **k: peer.from_laplace_mechanism(20, **k)),
        ({"x": "laplace(s, 1)"}, 10, lambda **k: peer.from_laplace_mechanism(1, **k)),
        (
            {"x": "discrete_laplace(s, 0.07)"},
            300,
            lambda **k: peer.from_discrete_laplace_mechanism(0.07, **k),
        ),
        (
            {"k": "bernoulli(s / 20)", "x": "normal(k, 2)"},
            200,
            lambda **k: peer.from_gaussian_mechanism(2, sampling_prob=0.05, **k),
        ),
    ],
)
def test_against_dp_accounting(outputs, n, make):
    theirs = make(value_discretization_interval=1e-4).self_compose(n).get_epsilon_for_delta(1e-6)
    row = bounded(study_of(outputs, protocol={"reveal": "x"}), measurements=n, delta=1e-6)
    assert row.epsilon == approx(theirs, abs=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_generated_studies_against_the_definition(seed):
    case, rng = oracle.generated(seed, zeros=seed % 3 == 0), np.random.default_rng(seed)
    n, items = oracle.pick(rng, [(1, 1), (2, 1), (3, 1), (1, 2)])
    delta = oracle.pick(rng, [0, 1e-9, 0.01, 0.3])
    distance = None if case.secret == "joint" else oracle.pick(rng, [None, 1, 2])
    options = {"measurements": n, "items": items, "delta": delta, "neighbours": distance}
    if not case.prior_allows_truth:
        with pytest.raises(lg.InputError, match="prior rules out"):
            bounded(case.study(), **options)
        return
    channel = case.channels(n, items)[0]
    pairs = permutations(np.flatnonzero(~np.isnan(channel[:, 0])), 2)
    pairs = [(a, b) for a, b in pairs if distance is None or abs(a - b) <= distance]
    true = by_definition(channel, delta + 1e-15, pairs) if pairs else 0
    assert is_just_above(bounded(case.study(), **options), true)


@pytest.mark.parametrize(("n", "delta"), [(1, 0.1), (1, 1e-4), (2, 1e-3)])
def test_the_worst_of_many_pairs_is_found(n, delta):
    channel = np.random.default_rng(n).dirichlet([2] * 5, 40)
    study = study_of("categorical(t[s])", range(40), constants={"t": channel})
    true = by_definition(repeated(channel, n), delta)
    assert is_just_above(bounded(study, measurements=n, delta=delta), true)


@pytest.mark.parametrize("distance", [None, 1, 3])
@pytest.mark.parametrize("delta", [0, 0.02])
@pytest.mark.parametrize("second", ["0.8 - s / 20", "0.5 + cos(s) / 4"])
def test_values_that_enclose_others_stand_for_them(distance, delta, second):
    s, outputs = (
        np.arange(9),
        {"x": "binomial(3, 0.5 + sin(s / 3) / 3)", "y": f"bernoulli({second})"},
    )
    y = 0.5 + np.cos(s) / 4 if "cos" in second else 0.8 - s / 20
    x = stats.binom.pmf(range(4), 3, 0.5 + np.sin(s / 3)[:, None] / 3)
    both = [np.kron(row, [1 - p, p]) for row, p in zip(x, y, strict=True)]
    pairs = [(a, b) for a, b in permutations(s, 2) if abs(a - b) <= (distance or 9)]
    for shown, channel in (("x", x), (["x", "y"], both)):
        study = study_of(outputs, s, protocol={"reveal": shown})
        row = bounded(study, delta=delta, neighbours=distance)
        assert is_just_above(row, by_definition(channel, delta + 1e-15, pairs))


def test_a_thousand_values():
    row = bounded(study_of("normal(s, 500)", range(1000)), delta=1e-6)
    assert is_just_above(row, gaussian(999 / 500, 1e-6))


def test_a_search_that_is_cut_short_states_a_range_that_holds(monkeypatch):
    monkeypatch.setattr(worst_pair, "SEARCH_TERMS", 1)
    channel = np.random.default_rng(0).dirichlet([9] * 4, 20)
    study = study_of("categorical(t[s])", range(20), constants={"t": channel})
    low, high = stated_range(bounded(study, measurements=3, delta=0.05))
    assert low <= by_definition(repeated(channel, 3), 0.05) <= high


def test_a_grid_that_is_too_small_states_a_range_that_holds(monkeypatch):
    monkeypatch.setattr(composition, "GRID_POINTS", 64)
    row = bounded(study_of("normal(s * w, 1)", constants={"w": [1, 1, 1, 1]}), delta=1e-6)
    low, high = stated_range(row)
    assert low <= gaussian(2, 1e-6) <= high


@pytest.mark.parametrize(("n", "delta"), [(1, 0.1), (1, 0.099), (3, 0.3), (3, 0.27)])
def test_outcomes_that_give_a_value_away_use_delta_up(n, delta):
    channel = [[0.1, 0.6, 0.3, 0], [0, 0.3, 0.6, 0.1]]
    row = bounded(
        study_of("categorical(t[s])", constants={"t": channel}), measurements=n, delta=delta
    )
    assert is_just_above(row, by_definition(repeated(channel, n), delta + 1e-15))
    assert says(row, "rule a value out") == (1 - 0.9**n > delta)


def test_a_huge_loss_that_is_rarer_than_delta(monkeypatch):
    monkeypatch.setattr(composition, "GRID_POINTS", 2**14)
    study = study_of("categorical(t[s])", constants={"t": [[0.6, 0.4, 1e-32], [0.4, 0.6, 1e-300]]})
    common = stats.binom.pmf(range(81), 80, [[0.6], [0.4]])
    true = by_definition(common, 1e-30 - 80e-32, [(0, 1)])
    assert is_just_above(bounded(study, measurements=80, delta=1e-30), true)


def test_a_pattern_is_worst_where_its_entries_differ_in_both_directions():
    entry, study = np.array([[0.99, 0.01], [0.6, 0.4]]), pixels("bernoulli(0.01 + 0.39 * v)", 4)
    channel = [reduce(np.kron, entry[[*bits]]) for bits in product(range(2), repeat=4)]
    gains = []
    for delta in (0.01, 0.5, 0.7, 0.8):
        true = by_definition(channel, delta)
        assert is_just_above(bounded(study, delta=delta), true)
        gains.append(true - by_definition(channel, delta, [(0, 15), (15, 0)]))
    assert max(gains) > 0.01


def test_a_large_pattern():
    row = bounded(pixels("normal(v, 30)", 3600), delta=1e-8)
    assert is_just_above(row, gaussian(2, 1e-8))


def test_mixtures_too_many_to_try_state_a_range_that_holds(monkeypatch):
    study = pixels("poisson(9 + v)", 12)
    true = bounded(study, delta=1e-6).epsilon
    monkeypatch.setattr("leakgauge.limits.MIXTURES", 1)
    low, high = stated_range(bounded(study, delta=1e-6))
    assert low <= true <= high


def test_items_that_share_the_secret_compose():
    shared = lg.Variable(values=[0, 1], truth="uniform()", scope="class")
    study = lg.Study(
        variables={"s": shared}, protocols={"p": lg.Protocol(outputs={"x": "normal(s, 50)"})}
    )
    row = bounded(study, measurements=10, items=1000, delta=1e-6)
    assert is_just_above(row, gaussian(2, 1e-6))


def with_offset(offset, family="normal"):
    variables = {"s": lg.Variable(values=[0, 1], truth="uniform()"), "b": offset}
    protocols = {"p": lg.Protocol(outputs={"x": f"{family}(s + b, 2)"})}
    return lg.Study(variables=variables, secrets={"s": "s"}, protocols=protocols)


def test_a_hidden_offset_ties_the_measurements():
    means = np.linspace(-5, 7, 24_001)[:, None]
    channel = [stats.norm.pdf(means, [s, s + 0.7], 0.5) @ [0.3, 0.7] / 2000 for s in (0, 1)]
    study = with_offset(lg.Variable(values=[0, 0.7], truth=[0.3, 0.7]))
    row = bounded(study, measurements=16, delta=1e-3)
    assert is_just_above(row, by_definition(channel, 1e-3) - 1e-6)


@pytest.mark.parametrize(("scope", "variance"), [("item", 1 / 4 + 1), ("measurement", 17 / 16)])
def test_a_continuous_offset(scope, variance, monkeypatch):
    monkeypatch.setattr(limits, "AUTO_TERMS", 6e7 if scope == "item" else 1e7)
    study = with_offset(
        lg.Variable(values={"from": -math.inf, "to": math.inf}, truth="normal(0, 0.5)", scope=scope)
    )
    row = bounded(study, measurements=4, delta=0.02)
    assert is_just_above(row, gaussian(variance**-0.5, 0.02))


def test_a_verdict_beside_other_protocols():
    study = lg.Study(
        variables={"s": lg.Variable(values=[0, 1], truth="uniform()")},
        protocols={
            "judged": lg.Protocol(
                outputs={"c": "poisson(4 + s)"}, accept="c < 4.6", reveal=["accept"]
            ),
            "coin": lg.Protocol(outputs={"y": "bernoulli(0.4 + s / 5)"}),
            "both": lg.Protocol(combine={"judged": 2, "coin": 3}),
        },
    )
    passes = stats.poisson.cdf(18, [16, 20])
    coins = stats.binom.pmf(range(7), 6, [[0.4], [0.6]])
    channel = [np.kron([p, 1 - p], row) for p, row in zip(passes, coins, strict=True)]
    row = bounded(study, protocol="both", measurements=2, delta=0.01)
    assert is_just_above(row, by_definition(channel, 0.01))


@pytest.mark.parametrize(
    ("output", "options", "true"),
    [
        ("discrete_laplace(s, 1e-6)", {}, 2e-6),
        ("discrete_laplace(s, 1e-9)", {"neighbours": 1, "measurements": 7}, 7e-9),
        ("discrete_laplace(s, 1e-6)", {"neighbours": 1, "delta": 1e-8}, 0.98e-6),
        ("laplace(s * w, 4)", {"neighbours": 1}, 45 / 4),
        ("normal(s, 1)", {"neighbours": 1}, math.inf),
    ],
)
def test_outcomes_too_many_to_list(output, options, true):
    row = bounded(study_of(output, range(3), constants={"w": range(10)}), **options)
    assert row.epsilon == approx(true, rel=1e-3 if "delta" in options else 1e-6)


def test_wide_noise_on_a_count_with_hidden_others():
    options = {"protocol": "noisy_count", "constants": {"epsilon": 1e-6}}
    assert bounded(EXAMPLES / "noisy_count.toml", **options).epsilon == approx(1e-6, rel=1e-6)


def test_a_wide_range_of_counts():
    chances = stats.poisson.pmf(np.arange(990_000, 1_012_000), [[1e6], [1_002_000]])
    row = bounded(study_of("poisson(1000 + 2 * s)"), measurements=1000, delta=1e-5)
    assert is_just_above(row, by_definition(chances, 1e-5) - 1e-6)


def test_a_ratio_that_peaks_between_nodes():
    outputs = {"k": "bernoulli(0.3 * s)", "x": "normal(0.37 * k, 1 - 0.9 * k)"}
    x = np.linspace(0.3, 0.45, 100_001)
    true = np.log(0.7 + 0.3 * stats.norm.pdf(x, 0.37, 0.1) / stats.norm.pdf(x)).max()
    assert is_just_above(bounded(study_of(outputs, protocol={"reveal": "x"})), true)


def over_student_cells(df, means, scales, delta, offsets=(0,)):
    """Readings rounded to narrow cells tell a little less than the readings do."""
    far = np.geomspace(12, 1e9, 500)
    edges = np.hstack([-np.inf, -far[::-1], np.linspace(-11.9, 11.9, 24_001), far, np.inf])
    laws = np.broadcast_arrays(df, means, scales)
    rows = [
        np.mean([stats.t.cdf(edges, d, mean + b, scale) for b in offsets], axis=0)
        for d, mean, scale in zip(*laws, strict=True)
    ]
    channel = np.diff(rows)
    near = np.abs(edges[1:]) < 50  # cells further out are joined, since a difference loses digits
    return by_definition(np.column_stack([channel[:, near], channel[:, ~near].sum(axis=1)]), delta)


@pytest.mark.parametrize(
    ("df", "means", "scales", "delta"),
    [
        ([2, 2], [0.8, 4.4], [1, 1.002], 1e-9),
        ([2, 2], [0, 0.9], [1, 1], 1e-9),
        ([4, 4, 4], [0, 3.2, 3.8], [1, 1, 1], 1e-6),
        ([1.001, 0.995], [-1.517, -0.9732], [0.2976, 0.2976], 1e-6),
    ],
)
def test_a_loss_that_peaks_between_nodes(df, means, scales, delta):
    constants = {"d": df, "m": means, "w": scales}
    study = study_of("student_t(d[s], m[s], w[s])", range(len(df)), constants=constants)
    assert is_just_above(bounded(study, delta=delta), over_student_cells(df, means, scales, delta))


@pytest.mark.parametrize("means", [[0.8, 4.4], [0, 0.9]])
def test_such_a_peak_behind_a_hidden_offset(means):
    variables = {
        "s": lg.Variable(values=[0, 1], truth="uniform()"),
        "b": lg.Variable(values=[0, 0.001], truth="uniform()"),
    }
    study = lg.Study(
        variables=variables,
        secrets={"s": "s"},
        constants={"m": means},
        protocols={"p": lg.Protocol(outputs={"x": "student_t(2, m[s] + b, 1 + 0.002 * s)"})},
    )
    true = over_student_cells(2, means, [1, 1.002], 1e-9, [0, 0.001])
    assert is_just_above(bounded(study, delta=1e-9), true)


def test_such_a_peak_among_pairs_that_are_screened():
    means = 1e-4 * np.array(
        [9833, 9850, 9839, 9845, 9849, 9847, 9851, 53075, 53076, 53058, 53067, 53068, 53059, 53058]
    )
    scales = 1 + 1e-5 * np.array(
        [157, 63, 141, 60, 148, 56, 157, 198, 197, 177, 183, 142, 111, 185]
    )
    study = study_of("student_t(2, m[s], w[s])", range(14), constants={"m": means, "w": scales})
    logs = stats.t.logpdf(np.linspace(-1, 7, 8001), 2, means[:, None], scales[:, None])
    worst = [*divmod((logs[:, None] - logs).max(axis=2).argmax(), 14)]
    true = over_student_cells(2, means[worst], scales[worst], 1e-9)
    assert is_just_above(bounded(study, delta=1e-9), true)


def test_such_a_peak_in_each_entry_of_a_pattern():
    row = bounded(pixels("student_t(2, 0.8 + 3.6 * v, 1 + 0.002 * v)", 3), delta=1e-20)
    one = over_student_cells(2, [0.8, 4.4], [1, 1.002], 1e-20 ** (1 / 3) / 2)
    assert 3 * one - 2e-4 <= row.epsilon <= 3 * one + 5e-4


RARE = np.array([[1, 9e-8, 6e-8, 1e-12], [1, 4e-8, 6e-7, 1e-30], [1, 2e-9, 9e-8, 1e-30]])


@pytest.mark.parametrize("n", [1, 2])
def test_pairs_that_differ_only_in_rare_outcomes(n):
    channel = RARE / RARE.sum(axis=1, keepdims=True)
    study = study_of("categorical(t[s])", range(3), constants={"t": channel})
    true = by_definition(repeated(channel, n), 1e-9)
    assert is_just_above(bounded(study, measurements=n, delta=1e-9), true)


@pytest.mark.parametrize("rows", [[0, 2], [2, 1], [1, 0]])
def test_directions_of_an_entry_that_differ_only_in_rare_outcomes(rows):
    entry = RARE[rows] / RARE[rows].sum(axis=1, keepdims=True)
    study = lg.Study(
        variables={"v": lg.Variable(values=[0, 1], truth="uniform()", size=2)},
        constants={"p": entry[:, 1]},
        protocols={"p": lg.Protocol(outputs={"x": "bernoulli(p[v])"})},
    )
    coins = [[1 - p, p] for p in entry[:, 1]]
    true = by_definition([np.kron(a, b) for a, b in product(coins, repeat=2)], 1e-9)
    assert is_just_above(bounded(study, delta=1e-9), true)


@pytest.mark.parametrize("output", ["normal(0.37 * s, 3.7)", "lognormal(exp(s / 10), 1)"])
def test_pairs_that_are_shifts_of_one_another_are_solved_once(output, monkeypatch):
    monkeypatch.setattr(worst_pair, "SEARCH_TERMS", 2e7)
    study = study_of({"x": output, "y": "normal(s, 10)"}, range(30))
    row = bounded(study, measurements=50, delta=1e-6, neighbours=1)
    assert is_just_above(row, gaussian(1, 1e-6))


@pytest.mark.parametrize("output", ["lognormal(1, {})", "student_t({}, 0, 1)", "gamma({}, 1)"])
def test_neighbours_whose_tails_differ_a_little(output):
    study = study_of(output.format("1 + s / 1000"), [0, 1, 10])
    assert bounded(study, neighbours=1).epsilon == math.inf


def test_distances_are_not_spoilt_by_rounding():
    study = study_of("laplace(s, 1)", [-0.3, 0.1 * 3 - 0.3, 0.1 * 3 + 0.4, 1.1])
    assert bounded(study, neighbours=0.3).epsilon == approx(0.3)
    assert bounded(study, neighbours=0.4).epsilon == approx(0.4)


def test_only_neighbours_that_differ_make_epsilon_infinite():
    study = study_of("normal(s > 5, 1)", [0, 1, 10, 11])
    assert [bounded(study, neighbours=d).epsilon for d in (1, 9)] == [0, math.inf]


def test_values_that_the_truth_rules_out_count():
    study = study_of("normal(s, 2)", [0, 1, 4], [0.5, 0.5, 0], "uniform()")
    assert is_just_above(bounded(study, delta=1e-6), gaussian(2, 1e-6))


def test_no_pair_is_near_enough():
    row = bounded(study_of("normal(s, 1)"), neighbours=0.5, delta=0.1)
    assert row.epsilon == 0
    assert says(row, "No two values of s are within 0.5")


def test_what_cannot_be_had_is_null_with_the_reason():
    study = with_offset(lg.Variable(values=[0, 0.7], truth="uniform()"), "laplace")
    row = bounded(study, measurements=1000, delta=1e-6)
    assert row.epsilon is None
    assert says(row, "epsilon could not be computed: an exact sum would have")


def test_other_fields_give_way_only_to_a_delta_or_neighbours():
    study = study_of("laplace(s, 2e4)")
    row = bounded(study, measurements=10**9, neighbours=1)
    assert (row.epsilon, row.total, row.ceiling) == (approx(5e4), None, None)
    assert says(row, "would hold epsilon up")
    with pytest.raises(lg.InputError, match="fewer measurements"):
        bounded(study, measurements=10**9)


@pytest.mark.parametrize("delta", [-0.1, 1, math.nan, "small", None])
def test_delta_is_a_probability_below_one(delta):
    with pytest.raises(lg.InputError, match=r"delta: is .* from 0 to below 1"):
        bounded(study_of("s"), delta=delta)


@pytest.mark.parametrize(
    ("study", "distance", "words"),
    [
        (study_of("s == 'a'", ["a", "b"]), 1, "s has labels. Leave it out"),
        (pixels("v", 100), 1, "v has several entries. Leave it out"),
        (study_of("s"), -1, "Give a number of 0 or more"),
    ],
)
def test_neighbours_needs_a_distance_between_numbers(study, distance, words):
    with pytest.raises(lg.InputError, match=words):
        bounded(study, neighbours=distance)


def test_the_row_and_the_caption_say_what_was_asked(command):
    asked = ["bounds", str(EXAMPLES / "noisy_count.toml"), "--delta", "1e-6", "--neighbours", "1"]
    printed = " ".join(command(*asked).out.split())
    assert "at delta = 1e-06, between values at most 1 apart" in printed
    row = json.loads(command(*asked, "--json").out)["results"][0]
    assert (row["delta"], row["neighbours"]) == (1e-6, 1)
