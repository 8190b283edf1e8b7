"""What any backend must get right: generated studies against the naive sums of `oracle`.

To hold another backend to it, add a line to `WAYS`.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from naive_backend import NaiveBackend
from oracle import SCOPES, SECRETS, Case, differ, generated, pick, value_of
from pytest import approx
from studies import assessed, only

import leakgauge as lg
from leakgauge.inference import choose
from leakgauge.inference.grid.backend import GridBackend


@dataclass(frozen=True)
class Way:
    backend: type
    method: str
    draws_atoms: bool = False

    @property
    def averages(self):
        """The options of `assess`, `compare` and `bounds`."""
        return {"method": self.method, "tolerance": TOLERANCE}

    @property
    def inspections(self):
        """Those of `observe` and `simulate`, which take no method."""
        return {"seed": int(self.method != "exact")}

    def terms(self, trial):
        """Drawn atoms cannot give the entropy of the inspector's posterior."""
        lacking = {"entropy_drop": math.nan} if self.draws_atoms else {}
        return trial.case.terms(trial.n, trial.items) | lacking


TOLERANCE = 0.002
WAYS = {
    "grid-exact": Way(GridBackend, "exact"),
    "grid-sampled": Way(GridBackend, "monte-carlo"),
    "naive-exact": Way(NaiveBackend, "exact"),
    "naive-sampled": Way(NaiveBackend, "monte-carlo", draws_atoms=True),
}


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    monkeypatch.setattr(choose, "BACKENDS", [WAYS[request.param].backend])
    return WAYS[request.param]


@dataclass
class Trial:
    """A study, and what is asked of it."""

    seed: int
    case: Case
    n: int
    items: int
    hoax: dict
    passes_low: bool
    false_alarm: float
    doubt: float

    @staticmethod
    def of(seed, sizes, secrets):
        case, rng = generated(seed, secrets, zeros=seed % 2), np.random.default_rng([seed, 1])
        hoax = {"s": pick(rng, [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0.6, 0.1, 0.3]])}
        if case.truth.key_scope == "item" and rng.random() < 0.5:
            hoax["k"] = [0.1, 0.9]
        rest = [False, True], [0.05, 0.05, 0.3, 0.7, 0, 1], [0.1, 0.1, 0.6, 1, 0]
        return Trial(seed, case, *pick(rng, sizes), hoax, *(pick(rng, x) for x in rest))

    def __str__(self):
        return f"seed{self.seed}"

    @property
    def size(self):
        return {"measurements": self.n, "items": self.items}

    @property
    def level(self):
        """No mean of up to three readings falls on it."""
        return 0.4 * len(self.case.shown)

    @cached_property
    def fate(self):
        return self.case.fate(self.n, self.items) if self.case.prior_allows_truth else "refused"

    @cached_property
    def soundness(self):
        def passes(means):
            return (means.sum() < self.level) == self.passes_low

        return self.case.soundness(self.n, self.hoax, passes, self.false_alarm)

    @cached_property
    def inspection(self):
        """Drawn readings as columns, and what is believed after each item's nth reading."""
        case, counts = self.case, [self.n] * self.items
        # Items need not be measured equally often. With zeros, one more could change the fate.
        counts[-1] += sum(counts) < 4 and all(joint.all() for joint in case.joints([2]))
        c, drawn, items = case.inspection(counts, np.random.default_rng([self.seed, 2]))
        steps = [(item, n) for item, count in enumerate(counts) for n in range(1, count + 1)]
        table = [(item, c, drawn[item], *items[item][n - 1]) for item, n in steps]
        columns = dict(zip(("item", "c", "s", *case.shown), np.transpose(table), strict=True))
        actual = [value_of(case.secret, c, s) for s in drawn]
        return columns, {
            (item, n): case.after([*items[:item], items[item][:n]], actual[item])
            for item, n in steps
        }

    @cached_property
    def features(self):
        found = {self.fate, *self.case.features([self.n] * self.items)}
        if self.fate == "finite":
            found.add(f"doubt {self.doubt}")
        if self.fate == "impossible" and None in self.inspection[1].values():
            found.add("reading ruled out")
        if self.items == 1 and differ(*self.case.genuine_and_fake(self.n, self.hoax)):
            found |= {"fixed hoax" if 1 in self.hoax["s"] else "random hoax"}
            found |= {f"false alarm {self.false_alarm}", *["forged key"] * ("k" in self.hoax)}
        return found


EVERYTHING = {
    *(f"secret {name}" for name in SECRETS),
    *(f"{scope} key, not {other}" for scope in SCOPES for other in SCOPES if other != scope),
    *(f"wrong {name}" for name in ("c", "s", "k", "h", "o", "key_scope")),
    *("right likelihood", "shown key", "hidden key", "hidden output", "two outputs"),
    *("summed counts", "several measurements", "linked items", "zeros"),
}
OF_ONE_ITEM = EVERYTHING - {"linked items", "item key, not class", "class key, not item"}
OF_A_CLASS = EVERYTHING - {"secret s", "secret sum", "secret joint"}
HOAXES = {"fixed hoax", "random hoax", "forged key", *(f"false alarm {x}" for x in (0, 0.05, 0.3))}
DOUBTS = {f"doubt {x}" for x in (0, 0.1, 0.6, 1)}
FATES = {"finite", "refuted", "impossible"}
ONE_ITEM, SEVERAL = [(1, 1), (2, 1), (3, 1)], [(1, 2), (2, 2), (1, 3)]
CHOSEN = []


def trials(start, count, wanted, fates=("finite",), sizes=ONE_ITEM + SEVERAL, secrets=SECRETS):
    """Run a test on `count` trials from the seed `start`, and on later ones that add a feature."""
    found, missing = [], set(wanted)
    for seed in range(start, start + 1000):
        trial = Trial.of(seed, sizes, list(secrets))
        if trial.fate in fates and (len(found) < count or missing & trial.features):
            found.append(trial)
            missing -= trial.features
        if len(found) >= count and not missing:
            break
    CHOSEN.append((found, count, wanted))
    return pytest.mark.parametrize("trial", found, ids=str)


def test_the_studies_of_each_test_hold_the_features_that_it_asks_for():
    for found, count, wanted in CHOSEN:
        assert len(found) >= count
        assert wanted - set().union(*(trial.features for trial in found)) == set()


def check(row, expected):
    for field, value in expected.items():
        found, error = getattr(row, field), row.stderr[field]
        if math.isnan(value):
            assert found is None, field
        elif math.isinf(value):
            assert found == value, field
        elif row.method == "exact":
            assert (found, error) == (approx(value, abs=1e-9), 0), field
        else:
            assert found == approx(value, abs=4 * error + 1e-9), field
            promised = field in ("total", "completeness", "detection", "best_detection")
            largest = TOLERANCE if promised else 0.02 * (1 + abs(value))
            assert error <= largest, f"the error of {field} could hide a wrong number"


def check_search(row, field, low, high):
    """The searches of `bounds` stop at a gap of 1e-7."""
    slack = 1e-7 + 4 * row.stderr[field]
    assert low - slack <= getattr(row, field) <= high + slack, field
    assert high - low < 1e-5, f"the oracle did not settle {field}"
    assert row.stderr[field] <= TOLERANCE


@trials(0, 16, EVERYTHING)
def test_every_term_agrees_with_a_naive_sum(way, trial):
    row = assessed(trial.case.study(), **trial.size, **way.averages)
    assert row.method == way.method
    check(row, way.terms(trial))


@trials(1000, 8, {"refuted", "impossible"}, fates=("refuted", "impossible"))
def test_data_that_contradict_the_inspector_leave_no_finite_total(way, trial):
    row = assessed(trial.case.study(), **trial.size, **way.averages)
    total = -math.inf if trial.fate == "refuted" else None
    assert (row.method, row.total, row.mismatch) == (way.method, total, math.inf)
    check(row, way.terms(trial))


@trials(2000, 3, {"refused"}, fates=("refused",))
def test_a_prior_that_rules_out_a_true_secret_is_refused(way, trial):
    with pytest.raises(lg.InputError, match="prior"):
        lg.assess(trial.case.study(), **way.averages)


@trials(3000, 2, EVERYTHING | FATES, FATES)
def test_total_by_value_is_the_conditional_mean(way, trial):
    rows = lg.assess(trial.case.study(), by_value=True, **trial.size, **way.averages).rows
    expected = trial.case.by_value(trial.n, trial.items)
    assert [row.value for row in rows] == list(expected)
    for row in rows:
        assert row.method == way.method
        check(row, expected[row.value])


@trials(4000, 8, OF_ONE_ITEM | HOAXES | FATES, FATES, ONE_ITEM)
def test_compare_agrees_with_a_naive_neyman_pearson_test(way, trial):
    hoax = {name: x.index(1) if 1 in x else x for name, x in trial.hoax.items()}
    rule = f"{' + '.join(trial.case.shown)} {'<' if trial.passes_low else '>'} {trial.level}"
    options = {"measurements": trial.n, "false_alarm": trial.false_alarm, **way.averages}
    row = only(lg.compare(trial.case.study(hoax, rule), **options))
    assert row.method == way.method
    check(row, trial.soundness)


@trials(5000, 8, EVERYTHING | DOUBTS | FATES, FATES)
def test_bounds_agree_with_the_whole_channel(way, trial):
    case, size = trial.case, (trial.n, trial.items)
    row = only(lg.bounds(case.study(), doubt=trial.doubt, **trial.size, **way.averages))
    terms, (measures, capacity) = case.terms(*size), case.channel_measures(*size)
    assert row.method == way.method
    ceiling = terms["natural"] + terms["initial_inaccuracy"]
    check(row, {"total": terms["total"], "ceiling": ceiling, **measures})
    check_search(row, "capacity", *capacity)
    if trial.fate == "finite":
        totals, least = case.totals_in_doubt(*size, trial.doubt)
        check(row, {"most": max(totals.values())})
        check(row, {"most": totals[row.most_at]})
        check_search(row, "least", *least)


@trials(6000, 20, EVERYTHING | {"refuted"}, ("finite", "refuted"))
def test_observe_is_bayes_rule(way, trial):
    columns, expected = trial.inspection
    rows = lg.observe(trial.case.study(), columns, **way.inspections).rows
    assert [(row.item, row.measurements) for row in rows] == list(expected)
    for row, (posterior, measures) in zip(rows, expected.values(), strict=True):
        check(row, measures)
        assert posterior[row.map] == approx(max(posterior.values()), abs=1e-9)
        if (row.item, row.measurements + 1) not in expected:
            found = {value: row.posterior.get(str(value), 0) for value in posterior}
            assert found == approx(posterior, abs=1e-9)


@trials(9000, 0, {"reading ruled out"}, ["impossible"])
def test_observe_names_the_first_reading_that_the_inspector_rules_out(way, trial):
    columns, expected = trial.inspection
    row = list(expected.values()).index(None) + 1
    with pytest.raises(lg.InputError, match=rf"row {row}\b.*rules out"):
        lg.observe(trial.case.study(), columns, **way.inspections)


def check_simulation(way, trial, steps):
    rows = lg.simulate(trial.case.study(), cases=40_000, **trial.size, **way.inspections).rows
    assert [(row.measurements, row.items) for row in rows] == steps
    for row in rows:
        terms = trial.case.terms(row.measurements, row.items)
        check(row, {"learning_mean": terms["total"], "entropy_drop_mean": terms["entropy_drop"]})


@trials(7000, 4, OF_ONE_ITEM, sizes=[(3, 1)])
def test_simulated_measurements_teach_the_total_on_average(way, trial):
    check_simulation(way, trial, [(1, 1), (2, 1), (3, 1)])


@trials(8000, 4, OF_A_CLASS, sizes=[(2, 2), (1, 3)], secrets=["c"])
def test_simulated_items_teach_the_total_on_average(way, trial):
    check_simulation(way, trial, [(trial.n, item + 1) for item in range(trial.items)])
