"""Studies with vectors give what the grid gives for the same studies written with scalars."""

import os
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from pytest import approx
from studies import only, says
from twins import OUTPUTS, SECRETS, Twins

import leakgauge as lg
from leakgauge.inference import Refusal, choose
from leakgauge.inference.entrywise import secrets
from leakgauge.inference.entrywise.candidate import Entrywise
from leakgauge.inference.grid.backend import GridBackend

MORE = int(os.environ.get("LEAKGAUGE_TWINS", "1"))
"""Set it to try so many times more studies."""
TOLERANCE = 0.007
TERMS = ("total", "natural", "corrective", "mismatch", "remaining", "entropy_drop")
TERMS += ("initial_inaccuracy",)


@contextmanager
def by_grid():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choose, "BACKENDS", [GridBackend])
        yield


@contextmanager
def by_entry(lists=True):
    """As if the study were too large for the grid; and its patterns too, unless it `lists` them."""
    cost = Entrywise.cost
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choose, "_second_choice", lambda *_: None)
        patch.setattr(secrets, "_FEW_VALUES", 1024 if lists else 1)
        free = staticmethod(lambda x: cost(x) if isinstance(cost(x), Refusal) else 0)
        patch.setattr(Entrywise, "cost", free)
        yield


def twins(start, count, wanted=lambda twins: True):
    found = filter(wanted, map(Twins, range(start * MORE, (start + 1000) * MORE)))
    return pytest.mark.parametrize("twins", [next(found) for _ in range(count * MORE)], ids=str)


def check(row, exact, fields, other=None):
    for field, theirs in zip(fields, other or fields, strict=True):
        found, wanted = getattr(row, field), getattr(exact, theirs)
        if found is None and wanted is not None:
            assert field in ("entropy_drop", "class_learning")
            assert says(row, field)
        elif wanted is None or np.isinf(wanted):
            assert found == wanted, field
        else:
            assert found == approx(wanted, abs=4.5 * row.stderr[field] + 2e-7), field
            assert row.stderr[field] < 0.03 * (1 + abs(wanted)), field


def test_the_generated_studies_have_every_feature():
    found = list(map(Twins, range(44)))
    assert {x.secret for x in found} == set(SECRETS)
    assert {x.output for x in found} == set(OUTPUTS)
    assert {(x.scope_of_g, x.items) for x in found} >= {
        (scope, items) for scope in ("class", "item", "measurement", None) for items in (1, 2)
    }


@twins(0, 44)
def test_every_term(twins):
    with by_grid():
        exact = only(lg.assess(twins.with_scalars(), method="exact", **twins.counts))
        if not twins.has_hidden:
            listed = lg.assess(twins.with_vectors(), method="exact", **twins.counts)
            check(only(listed), exact, TERMS)
    with by_entry(lists=twins.seed % 2):
        row = only(lg.assess(twins.with_vectors(), tolerance=TOLERANCE, **twins.counts))
    check(row, exact, TERMS)
    if twins.scope_of_g is None and twins.secret in ("whole", "class", "entry", "slice", "changed"):
        assert row.method == "exact"


@twins(1000, 7, lambda x: x.items == 1)
def test_a_hoax(twins):
    options = {"measurements": twins.n, "false_alarm": 0.1}
    with by_grid():
        exact = only(lg.compare(twins.with_scalars(), method="exact", **options))
    chosen = only(lg.compare(twins.with_vectors(), **options))
    with by_entry():
        row = only(lg.compare(twins.with_vectors(), tolerance=TOLERANCE, **options))
    for found in (chosen, row):
        check(found, exact, ("completeness", "detection", "best_detection", "total"))


@twins(2000, 6)
def test_each_entry(twins):
    each = {f"b{i}": f"b{i}" for i in range(twins.size)}
    with by_grid():
        exact = lg.assess(twins.with_scalars(each), method="exact", **twins.counts).rows
    for way in (by_grid, by_entry)[twins.has_hidden :]:
        with way():
            study = twins.with_vectors("whole")
            rows = lg.assess(study, by_entry=True, tolerance=TOLERANCE, **twins.counts).rows
        assert [row.entry for row in rows] == list(range(twins.size))
        for row, wanted in zip(rows, exact, strict=True):
            check(row, wanted, TERMS)


@twins(3000, 6, lambda x: x.secret in ("whole", "entry", "shared", "mixed", "changed"))
def test_each_bin_shown_and_hidden(twins):
    found = lg.assess(twins.with_vectors(), by_bin=True, tolerance=TOLERANCE, **twins.counts)
    row = [row for row in found.rows if row.output == "y"][1]
    study = twins.with_scalars()
    protocol = study.protocols["p"]
    reveals = {
        "total": protocol.revealed,
        "shown_alone": [name for name in protocol.revealed if name[0] in "gk" or name == "y1"],
        "hidden_alone": [name for name in protocol.revealed if name != "y1"],
    }
    for field, reveal in reveals.items():
        masked = {"p": protocol.model_copy(update={"reveal": tuple(reveal), "accept": None})}
        with by_grid():
            copy = study.model_copy(update={"protocols": masked})
            check(row, only(lg.assess(copy, method="exact", **twins.counts)), [field], ["total"])


def readings_of(twins):
    """Columns that the truth can give, with the actual values, for vectors and for scalars."""
    rng, rows = np.random.default_rng(twins.seed), twins.n * twins.items
    columns = {
        name: np.ones((rows, twins.size), int) * rng.integers(2, size=twins.size) for name in "ak"
    }
    columns["b"], g = columns["a"], np.ones(rows, int)
    for name in "yz"[: 1 + (twins.output == "two outputs")]:
        columns[name] = rng.integers(2, size=(rows, twins.size))
    if twins.output == "noiseless":
        columns["y"] = (columns["b"] + columns["k"] + 1) % 2
    common = {"item": np.arange(rows) // twins.n} | ({"g": g} if twins.scope_of_g else {})
    return [
        common
        | {form.format(name, i): x[:, i] for name, x in columns.items() for i in range(twins.size)}
        for form in ("{}[{}]", "{}{}")
    ]


@twins(4000, 14)
def test_observe(twins):
    vectors, scalars = readings_of(twins)
    with by_grid():
        exact = lg.observe(twins.with_scalars(), scalars).rows
    for way in (nullcontext(), by_entry(lists=twins.seed % 2)):
        with way:
            rows = lg.observe(twins.with_vectors(), vectors).rows
        for row, wanted in zip(rows, exact, strict=True):
            check(row, wanted, ("learning", "class_learning", "entropy_drop", "span"))
        if rows[-1].posterior_by_entry is None:
            assert rows[-1].posterior == approx(exact[-1].posterior)
            continue
        for entry, found in enumerate(rows[-1].posterior_by_entry):
            joint = exact[-1].posterior.items()
            one = sum(chance for value, chance in joint if value.split(", ")[entry] == "1")
            assert found.get("1", 0) == approx(one, abs=1e-9)
            if abs(one - 0.5) > 1e-6:
                assert rows[-1].map.split(", ")[entry] == str(round(one))


def is_of_class(twins):
    return twins.secret in ("class", "threshold") and twins.vectors["a"]["scope"] == "class"


@twins(5000, 8, lambda x: x.items == 1 or is_of_class(x))
def test_simulated_cases_teach_the_total_on_average(twins):
    with by_entry(lists=twins.seed % 2):
        row = lg.simulate(twins.with_vectors(), cases=8000, **twins.counts).rows[-1]
    with by_grid():
        exact = only(lg.assess(twins.with_scalars(), method="exact", **twins.counts))
    if exact.total is not None and exact.total > -np.inf:
        check(row, exact, ["learning_mean"], ["total"])
    if row.entropy_drop_mean is not None:
        check(row, exact, ["entropy_drop_mean"], ["entropy_drop"])


@twins(
    6000,
    8,
    lambda x: x.size * x.n * x.items <= 4 and x.output != "rare counts" and not x.has_hidden,
)
def test_bounds(twins):
    fields = ("least", "most", "ceiling", "capacity", "min_entropy_leakage", "epsilon")
    with by_grid():
        exact = only(lg.bounds(twins.with_scalars(), method="exact", **twins.counts))
    row = only(lg.bounds(twins.with_vectors(), **twins.counts))
    check(row, exact, fields)
