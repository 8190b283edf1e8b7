"""`guess` beside continuous variables, against closed forms."""

import numpy as np
import pytest
from guess_oracle import agrees
from pytest import approx
from scipy import stats
from studies import only, says, study_of

import leakgauge as lg

LINE = {"from": -np.inf, "to": np.inf}


def normal_forms(true_mean, true_sd, prior_sd, noise, within):
    """The inspector's prior has the mean 0, so their estimate is a share of the reading."""
    found = {}
    for suffix, share in (("_before", 0), ("", prior_sd**2 / (prior_sd**2 + noise**2))):
        miss = stats.norm((1 - share) * true_mean, np.hypot((1 - share) * true_sd, share * noise))
        found[f"error{suffix}"] = np.hypot(miss.mean(), miss.std())
        found[f"chance{suffix}"] = miss.cdf(within) - miss.cdf(-within)
    return found


@pytest.mark.parametrize("method", ["exact", "monte-carlo"])
@pytest.mark.parametrize(("n", "within"), [(1, 1), (25, 0.1), (4, 5)])
def test_a_normal_secret(n, within, method):
    study = study_of("normal(s, 2)", LINE, "normal(1, 0.5)", "normal(0, 3)")
    row = only(lg.guess(study, measurements=n, within=within, method=method))
    assert agrees(row, normal_forms(1, 0.5, 3, 2 / n**0.5, within), slack=1e-6)
    assert (row.method, row.guesses) == (method, None)
    assert row.stderr["chance"] < (3e-4 if method == "exact" else 0.015)


def test_without_a_distance_only_the_error_is_given():
    row = only(lg.guess(study_of("normal(s, 2)", LINE, "normal(0, 3)")))
    assert (row.error, row.error_before) == approx((6 / 13**0.5, 3), abs=1e-7)
    assert (row.chance, row.method, row.stderr["error"]) == (None, "exact", 0)
    assert says(row, "as with within=1")


def test_a_fixed_truth():
    row = only(lg.guess(study_of("normal(s, 2)", LINE, 1.3, "normal(0, 3)"), within=1))
    assert agrees(row, normal_forms(1.3, 1e-9, 3, 2, 1), slack=1e-6)


@pytest.mark.parametrize("truth", ["normal(3, 0.3)", 3.0])
def test_a_flat_prior_ties_over_a_whole_stretch(truth):
    outputs = {"x": "s > 6"}
    study = study_of(outputs, {"from": 0, "to": 10}, truth, "uniform()")
    row = only(lg.guess(study, within=0.5))
    assert agrees(row, {"chance_before": 1 / 9, "chance": 1 / 5}, slack=1e-6)
    assert row.stderr["chance"] < 3e-4


def test_mirror_images_share_the_guess():
    study = study_of(
        "normal(s**2, 0.4)",
        {"from": -3, "to": 3},
        "normal(2, 0.1)",
        "normal(0, 3)",
        secrets={"s": "s", "sign": "s > 0"},
    )
    assert agrees(only(lg.guess(study, secret="s", within=0.5)), {"chance": 0.5}, slack=2e-4)
    row = only(lg.guess(study, secret="sign"))
    assert agrees(row, {"chance": 0.5, "chance_before": 0.5, "guesses": 1.5}, slack=1e-6)


def vector(output, **secrets):
    x = lg.Variable(size=3, values=LINE, truth="normal(0.5, 0.7)", prior="normal(0, 1)")
    label = lg.Variable(values=["a", "b", "c"], truth="uniform()")
    protocols = {"p": lg.Protocol(outputs={"y": output})}
    return lg.Study(variables={"x": x, "label": label}, secrets=secrets, protocols=protocols)


def test_an_entry_among_several_unknowns():
    entry, whole = lg.guess(vector("normal(x, 0.5)", entry="x[1]", whole="x")).rows
    forms = normal_forms(0.5, 0.7, 1, 0.5, 1)
    assert agrees(entry, {name: forms[name] for name in ("error", "error_before")})
    assert (whole.chance, whole.error, whole.guesses) == (None, None, None)


def test_the_noise_of_inner_integrals_does_not_pass_for_knowledge():
    """Each label only turns the unknowns round, which tells nothing of it."""
    turned = "normal(exp(where(label == 'a', x[0], where(label == 'b', x[1], x[2]))), 0.3)"
    row = only(lg.guess(vector(turned, label="label")))
    assert agrees(row, {"chance": 1 / 3, "guesses": 2})
    assert row.stderr["chance"] < 0.006


@pytest.mark.parametrize("within", [3e-4, 1e-3])
def test_a_window_far_narrower_than_the_nodes(within):
    row = only(lg.guess(study_of("normal(s, 0.5)", LINE, "normal(0, 1)"), within=within))
    assert agrees(row, normal_forms(0, 1, 1, 0.5, within), slack=1e-6)
    assert row.stderr["chance"] < row.chance / 10


def test_the_higher_of_two_peaks_wins():
    prior = "weights(exp(-(s - 3)**2 / 2) + 1.01 * exp(-(s + 3)**2 / 2))"
    row = only(lg.guess(study_of("1", {"from": -8, "to": 8}, "normal(3, 0.5)", prior), within=1))
    assert (row.chance, row.chance_before) == approx((0, 0), abs=1e-9)


def test_a_truth_at_the_end_of_the_range():
    study = study_of("1", {"from": 0, "to": np.inf}, 0, "exponential(1)")
    assert only(lg.guess(study, within=1)).chance == approx(1)


@pytest.mark.parametrize(
    ("truth", "prior", "error"),
    [
        ("student_t(3, 0, 1)", None, 3**0.5),
        ("student_t(2.5, 0, 1)", None, 5**0.5),
        ("lognormal(1, 2)", None, stats.lognorm(2).std()),
        ("student_t(2, 0, 1)", None, None),
        ("lognormal(1, 3)", None, None),
        ("normal(1, 0.1)", "student_t(1, 0, 1)", None),
    ],
)
def test_heavy_tails_widen_the_error_or_leave_it_null(truth, prior, error):
    row = only(lg.guess(study_of("bernoulli(0.5)", LINE, truth, prior)))
    assert agrees(row, dict.fromkeys(["error", "error_before"], error or np.nan))
    assert says(row, "may be infinite") == (error is None)


def test_a_reading_tames_a_heavy_prior():
    study = study_of("abs(s) < 2", LINE, "uniform(0, 1)", "student_t(1, 0, 1)")
    row = only(lg.guess(study))
    assert (row.error, row.error_before) == (approx(3**-0.5), None)


def test_two_readings_of_one_number_are_sampled_on_nodes():
    outputs = {"x": "normal(s, 10)", "y": "normal(0 * s, 1 + 0 * s)"}
    row = only(lg.guess(study_of(outputs, LINE, "normal(0, 0.1)", "normal(0, 1)"), within=0.1))
    assert agrees(row, normal_forms(0, 0.1, 1, 10, 0.1))
    assert (row.method, row.stderr["chance"] < 0.006) == ("monte-carlo", True)


def test_a_window_from_draws_gives_the_range_of_its_rivals():
    row = only(lg.guess(vector("normal(x, 0.5)", entry="x[1]"), within=0.4, tolerance=0.02))
    assert agrees(row, normal_forms(0.5, 0.7, 1, 0.5, 0.4), slack=1e-6)
    assert says(row, "cannot tell from it give")


def test_a_narrow_window_on_uneven_nodes():
    """Each count's posterior is a gamma density, cut at the range's end, and peaks at the count."""
    row = only(lg.guess(study_of("poisson(s)", {"from": 0, "to": 100}), within=0.001))
    counts = np.arange(300)
    peaks = stats.poisson.pmf(counts, np.minimum(counts, 100))
    assert row.chance == approx(0.002 * peaks.sum() / 100, rel=0.02)


@pytest.mark.parametrize(
    ("output", "end", "truth", "within", "chance"),
    [
        ("binomial(10, s)", 1, 0.3, 0.002, stats.binom.pmf(3, 10, 0.3)),
        ("poisson(s)", 100, 20, 0.1, stats.poisson.pmf(20, 20)),
        ("normal(s, 1)", 10, 5, 0.01, 2 * stats.norm.cdf(0.01) - 1),
    ],
)
def test_a_narrow_window_finds_a_fixed_truth_between_the_nodes(output, end, truth, within, chance):
    row = only(
        lg.guess(study_of(output, {"from": 0, "to": end}, truth, "uniform()"), within=within)
    )
    assert row.chance == approx(chance, rel=0.01)
    assert agrees(row, {"chance": chance}, slack=1e-6)


def test_a_guess_that_the_nodes_cannot_place_near_enough_has_its_chance_as_its_error():
    study = study_of("poisson(s)", {"from": 0, "to": 100}, 20, "uniform()")
    assert agrees(only(lg.guess(study, within=0.001)), {"chance": stats.poisson.pmf(20, 20)})


@pytest.mark.parametrize(("mean", "sd"), [(1.3, 0.1), (0, 1)])
def test_an_overconfident_inspector_centres_a_wide_window(mean, sd):
    row = only(lg.guess(study_of("1", LINE, f"normal({mean}, {sd})", "normal(0, 0.01)"), within=1))
    assert agrees(row, {"chance": np.diff(stats.norm.cdf([-1, 1], mean, sd))[0]}, slack=1e-6)


@pytest.mark.parametrize(("truth", "sd"), [(0.3, 1e-9), ("normal(0.3, 0.001)", 0.001)])
def test_a_sharp_truth_that_few_readings_point_to(truth, sd):
    row = only(lg.guess(study_of("normal(s, 1)", LINE, truth, "normal(0, 1)"), within=0.01))
    assert agrees(row, normal_forms(0.3, sd, 1, 1, 0.01), slack=1e-6)
    assert row.stderr["chance"] < 2e-3
