"""Readings with edges, poles and heavy tails, on every backend."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats
from studies import assessed, learnt, only, pixels, says, study_of, within_error

import leakgauge as lg

VALUES = (1, 2, 3)
PEERS = {
    "uniform(s, 2 * s + 0.5)": lambda s: stats.uniform(s, s + 0.5),
    "uniform(0, s)": lambda s: stats.uniform(0, s),
    "exponential(s)": lambda s: stats.expon(scale=s),
    "exponential(1000 ** s)": lambda s: stats.expon(scale=1000.0**s),
    "gamma(0.05 * s, s)": lambda s: stats.gamma(0.05 * s, scale=s),
    "gamma(0.3, 1e5 ** s)": lambda s: stats.gamma(0.3, scale=1e5**s),
    "gamma(10 ** s, 10 ** -s)": lambda s: stats.gamma(10**s, scale=10.0**-s),
    "lognormal(s, 2)": lambda s: stats.lognorm(2, scale=s),
    "lognormal(s, 0.1)": lambda s: stats.lognorm(0.1, scale=s),
    "student_t(3, s, 1)": lambda s: stats.t(3, s),
    "student_t(0.3 * s, s, 100 ** -s)": lambda s: stats.t(0.3 * s, s, 100.0**-s),
    "normal(s, s)": lambda s: stats.norm(s, s),
}
FAMILIES = [
    "uniform({0} - 1, {0} + 2)",
    "exponential({0})",
    "gamma(0.6, {0})",
    "lognormal({0}, 0.5)",
    "student_t(1, {0}, 0.5)",
]
TERMS = ("total", "natural", "corrective", "mismatch")


def nodes_for(peers, quantiles=300):
    """Gauss's rule between the quantiles of all, with its weights."""
    tails = special.expit(np.linspace(-60, 0, quantiles))
    edges = np.unique([[*x.ppf(tails), *x.isf(tails)] for x in peers])
    edges = edges[(np.abs(edges) < 1e150) & (np.abs(edges) > 1e-290)]
    roots, weights = np.polynomial.legendre.leggauss(10)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (1 + roots)).ravel(), (halves * weights).ravel()


@np.errstate(all="ignore")
def integrated(true, assumed):
    peers = [[PEERS[law](s) for s in VALUES] for law in (true, assumed)]
    x, weights = nodes_for([*peers[0], *peers[1]])
    p, q = (np.array([each.logpdf(x) for each in own]) for own in peers)
    of_p, of_q = (special.logsumexp(logs, axis=0) - np.log(3) for logs in (p, q))
    mass = np.exp(p) * weights / 3
    return [(mass * t).sum(where=mass > 0) for t in (q - of_q, p - of_p, of_p - of_q, p - q)]


def believing(true, assumed):
    return study_of(true, VALUES, protocol={"assumed": {"x": assumed}})


@pytest.mark.parametrize("law", [*PEERS][:-1])
def test_one_reading_is_its_integral(law):
    study, exact = study_of(law, VALUES), integrated(law, law)[0]
    row = assessed(study, method="exact")
    assert row.total == approx(exact, abs=1e-8)
    assert within_error(assessed(study, method="monte-carlo", tolerance=0.02), exact)


@pytest.mark.parametrize(
    ("true", "assumed"),
    [
        ("student_t(3, s, 1)", "normal(s, s)"),
        ("normal(s, s)", "student_t(0.3 * s, s, 100 ** -s)"),
        ("lognormal(s, 2)", "exponential(s)"),
        ("uniform(0, s)", "lognormal(s, 0.1)"),
        ("uniform(0, s)", "normal(s, s)"),
        ("exponential(s)", "gamma(10 ** s, 10 ** -s)"),
    ],
)
def test_a_wrong_family_has_its_integrals(true, assumed):
    row = assessed(believing(true, assumed), method="exact")
    assert [getattr(row, term) for term in TERMS] == approx(integrated(true, assumed), abs=5e-7)


def test_a_light_tail_pays_for_all_of_a_heavy_ones_variance():
    row = assessed(believing("student_t(2.2, s, 1)", "normal(s, 1)"), method="exact")
    cross_entropy = (stats.t.var(2.2) + math.log(2 * math.pi)) / 2
    assert row.mismatch == approx(cross_entropy - stats.t.entropy(2.2), abs=1e-7)


def test_its_draws_come_with_a_warning_and_an_infinite_mean_is_refused():
    study = believing("student_t(3, s, 1)", "normal(s, 1)")
    assert says(assessed(study, measurements=5, tolerance=0.1), "far heavier tails")
    assert not assessed(study).warnings
    with pytest.raises(lg.InputError, match=r"assumed\.x: .* infinite.* df of 2\.1"):
        assessed(believing("student_t(2, s, 1)", "normal(s, 1)"))


@pytest.mark.parametrize("method", ["exact", "monte-carlo"])
def test_supports_refute_however_little_they_differ_unless_by_rounding(method):
    short = believing("uniform(0, s)", "uniform(0, s - 1e-7 * (s == 1))")
    assert assessed(short, method=method).total == -math.inf
    assert assessed(believing("normal(s + 5, 1)", "exponential(s)"), method=method).total is None
    rounded = believing("uniform(0, 0.1 * s + 0.2 * s)", "uniform(0, 0.3 * s)")
    assert assessed(rounded, method=method).mismatch == approx(0, abs=1e-12)


def test_flat_readings_are_exact_for_any_number():
    """The value is told unless all readings fall where the two overlap."""
    row = assessed(study_of("uniform(s, s + 10)"), measurements=25, method="exact")
    assert row.total == approx((1 - 0.9**25) * math.log(2), abs=1e-12)


@pytest.mark.parametrize(
    ("law", "of_all"),
    [
        ("exponential(s)", lambda s: stats.gamma(12, scale=s)),
        ("gamma(0.3, s)", lambda s: stats.gamma(3.6, scale=s)),
        ("lognormal(s, 2)", lambda s: stats.norm(np.log(s), 2 / 12**0.5)),
    ],
)
def test_a_sufficient_sum_is_exact_and_a_vector_agrees(law, of_all):
    x, weights = nodes_for(peers := [of_all(s) for s in VALUES])
    exact = learnt(np.array([peer.pdf(x) * weights + 1e-300 for peer in peers]))
    assert assessed(study_of(law, VALUES), measurements=12, method="exact").total == approx(exact)
    vector = study_of(law.replace("s", "(s + 0 * range(12))"), VALUES)
    assert within_error(assessed(vector, tolerance=0.02), exact)


def test_two_cauchy_readings_are_their_double_integral():
    angles = (np.arange(400) + 0.5) * np.pi / 400 - np.pi / 2
    one = [stats.cauchy.pdf(np.tan(angles), s) * np.pi / 400 / np.cos(angles) ** 2 for s in (0, 1)]
    row = assessed(study_of("student_t(1, s, 1)"), measurements=2, method="exact")
    assert row.total == approx(learnt(np.array([np.outer(p, p).ravel() for p in one])), abs=1e-8)


@pytest.mark.parametrize("df", [0.1, 1, 30])
def test_epsilon_of_a_shifted_t_peaks_at_a_finite_reading(df):
    row = only(lg.bounds(study_of(f"student_t({df}, 1.3 * s, 1)")))
    assert row.epsilon == approx((df + 1) * math.asinh(0.65 / df**0.5), abs=1e-6)


def with_key(law, scope="item"):
    key = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()", scope=scope)
    return study_of(law, protocol={"variables": {"k": key}})


def test_epsilon_of_mixtures():
    x = np.linspace(-9, 9, 90_001)
    logs = [np.log(stats.t.pdf(x - s, 3) + stats.t.pdf(x - s - 2.2, 3)) for s in (0, 1)]
    peaked = only(lg.bounds(with_key("student_t(3, s + 2.2 * k, 1)")))
    assert peaked.epsilon == approx(np.abs(logs[0] - logs[1]).max(), abs=1e-6)
    at_zero = only(lg.bounds(with_key("exponential(where(k, 10, 1 + s))", "measurement")))
    assert at_zero.epsilon == approx(math.log(1.1 / 0.6), abs=1e-6)
    assert only(lg.bounds(with_key("gamma(0.1, 1 + s / 1e6 + k)"))).epsilon == math.inf


@pytest.mark.parametrize(
    "law",
    [
        "uniform(0, 1 + s / 1e6)",
        "exponential(1 + s / 1e7)",
        "gamma(0.05 + s / 1e3, 1)",
        "lognormal(1 + s, 1)",
        "student_t(0.1 + s / 100, 0, 1)",
    ],
)
def test_epsilon_is_infinite_where_tails_differ(law):
    assert only(lg.bounds(study_of(law))).epsilon == math.inf


@pytest.mark.parametrize("law", [*PEERS][:-1:2])
def test_hidden_readings_are_cut_at_their_steps(law):
    edges = np.array([-np.inf, 0.5, 1.5, 2.5, 3.5, np.inf])
    channel = np.array([np.diff(PEERS[law](s).cdf(edges)) for s in VALUES]) + 1e-300
    outputs = {"h": law, "x": "round(clip(h, 0, 4))"}
    row = assessed(study_of(outputs, VALUES, protocol={"reveal": ["x"]}), method="exact")
    assert row.total == approx(learnt(channel), abs=1e-10)


def test_rules_and_verdicts_judge_the_mean():
    passes = stats.gamma.cdf(3 * 2.5, 3, scale=np.array([1, 2, 3, 6]))
    rule, hoaxes = {"accept": "x < 2.5"}, {"h": {"s": 6}}
    study = study_of("exponential(s)", VALUES, protocol=rule, hoaxes=hoaxes)
    row = only(lg.compare(study, measurements=3))
    assert [row.completeness, row.detection] == approx([passes[:3].mean(), 1 - passes[3]])
    verdict = study_of("exponential(s)", VALUES, protocol={**rule, "reveal": ["accept"]})
    channel = np.column_stack([passes[:3], 1 - passes[:3]])
    assert assessed(verdict, measurements=3).total == approx(learnt(channel))


def test_a_rule_takes_the_plain_mean_of_lognormal_readings():
    study = study_of(
        "lognormal(s, 1)", (1, 2), protocol={"accept": "x < 2"}, hoaxes={"h": {"s": 1}}
    )
    peer, row = stats.lognorm(1), only(lg.compare(study, measurements=2))
    exact = 1 - integrate.quad(lambda x: peer.pdf(x) * peer.cdf(4 - x), 0, 4)[0]
    assert within_error(row, exact, "detection")


@pytest.mark.parametrize(
    ("noise", "shown", "same"),
    [
        ("uniform(0, 2)", "s - h * s", "uniform(-s, s)"),
        ("student_t(2, 1, 3)", "s - h / 2", "student_t(2, s - 0.5, 1.5)"),
        ("gamma(2, 3)", "s * h", "gamma(2, 3 * s)"),
        ("lognormal(2, 1)", "h / s", "lognormal(2 / s, 1)"),
    ],
)
def test_a_line_in_hidden_noise_keeps_its_family(noise, shown, same):
    protocol = {"reveal": ["x"], "assumed": {"x": same}}
    row = assessed(study_of({"h": noise, "x": shown}, VALUES, protocol=protocol), method="exact")
    assert row.total > 0.01
    assert row.mismatch == approx(0, abs=1e-12)


def test_a_reading_taken_once_stays_behind_fresh_noise():
    x = np.linspace(-8, 12, 2001)
    sums = [stats.exponnorm.pdf(x, s * 2**0.5, scale=0.5**0.5) for s in (0.1, 0.3)]
    outputs = {"h": {"value": "exponential(s)", "scope": "item"}, "x": "normal(h, 1)"}
    row = assessed(study_of(outputs, (0.1, 0.3), protocol={"reveal": ["x"]}), measurements=2)
    assert row.total == approx(learnt(np.array(sums) / 100), abs=1e-6)


@pytest.mark.parametrize("law", FAMILIES)
def test_pixels_add_up(law):
    one = study_of(law.format("(1 + s)"), truth="bernoulli(0.3)", prior="uniform()")
    study, exact = pixels(law.format("(1 + v)"), 30), 30 * assessed(one).total
    assert assessed(study, method="exact").total == approx(exact)
    assert within_error(assessed(study, method="monte-carlo", tolerance=0.2), exact)


def test_observed_readings_rule_values_out():
    row = lg.observe(study_of("uniform(0, s)", VALUES), {"x": [0.0, 1.5]}).rows[-1]
    assert row.entropy_drop == approx(math.log(3) - stats.entropy([1 / 4, 1 / 9]))


def continuous(outputs, low=0, high=1, truth="uniform()", **protocol):
    return study_of(outputs, {"from": low, "to": high}, truth, protocol=protocol)


@pytest.mark.parametrize("width", [0.5, 0.003])
def test_a_flat_likelihood_is_found_behind_a_continuous_secret(width):
    row = assessed(continuous(f"uniform(s, s + {width})"), method="monte-carlo", tolerance=0.02)
    assert within_error(row, width / 2 - math.log(width))
    assert row.stderr["total"] < 0.025


def test_a_light_on_flat_noise_is_exact_behind_a_continuous_secret():
    row = assessed(continuous({"h": "uniform(s, s + 0.37)", "x": "h > 0.61"}, reveal=["x"]))
    assert row.total == approx(stats.bernoulli.entropy(0.575) - 0.37 / 2, abs=1e-6)


@pytest.mark.parametrize(
    ("law", "peer"),
    [
        ("gamma(2, 1)", stats.gamma(2)),
        ("exponential(2)", stats.expon(scale=2)),
        ("student_t(1, 0, 1)", stats.cauchy),
    ],
)
def test_variables_take_the_densities(law, peer):
    x, weights = nodes_for([peer], 3000)
    chances, hits = peer.pdf(x) * weights, 1 / (1 + x**2)
    exact = stats.bernoulli.entropy(chances @ hits) - chances @ stats.bernoulli.entropy(hits)
    study = continuous("bernoulli(1 / (1 + s ** 2))", -np.inf, np.inf, law)
    assert assessed(study, method="exact").total == approx(exact, abs=1e-6)
    listed = assessed(study_of("s", VALUES, law))
    assert listed.total == approx(stats.entropy(peer.pdf(VALUES)))


def test_variables_allow_what_readings_do_not():
    vague = stats.gamma.pdf(VALUES, 0.001, scale=1000)
    assert assessed(study_of("s", VALUES, "gamma(0.001, 1000)")).total == approx(
        stats.entropy(vague)
    )
    assert assessed(study_of("s", VALUES, "uniform(2, 2)", "uniform()")).total == approx(np.log(3))


def test_a_studys_own_names_hide_the_families():
    plain = assessed(study_of("poisson(1 + 2 * s)")).total
    assert assessed(study_of("poisson(1 + gamma * s)", constants={"gamma": 2})).total == plain
    own = {"exponential": lambda x: 1 + 2 * x}
    assert assessed(study_of("poisson(exponential(s))", functions=own)).total == plain


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("uniform()", "low"),
        ("uniform(s, 1)", r"high - low is 0 at s = 1\. It must be above 0"),
        ("gamma(0.01, 1 + s)", r"shape is 0\.01\. It must be from 0\.05"),
        ("student_t(0.05, s, 1)", r"df is 0\.05\. It must be from 0\.1"),
        ("exponential(s)", "mean is 0 at s = 0"),
        ("cauchy(s, 1)", r"Write student_t\(1, mean, scale\)"),
    ],
)
def test_bad_arguments_are_named(law, words):
    with pytest.raises(lg.InputError, match=words):
        assessed(study_of(law))
