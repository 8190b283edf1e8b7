"""Generated studies with stages, against brute force over all histories."""

from itertools import combinations

import pytest
from pytest import approx
from stage_oracle import KINDS, brute, generated
from studies import assessed, only, within_error

import leakgauge as lg
from leakgauge.inference.staged import backend, ways

ALONE = [((kind,), seed) for kind in KINDS for seed in range(6)]
TOGETHER = [(kinds, seed) for k in (2, 3, 4) for kinds in combinations(KINDS, k) for seed in (0, 1)]


def schedules(kinds):
    if "combine" not in kinds:
        return [(3, 1), (1, 2)]
    return [(1, 1), (2, 1)] if len(kinds) == 1 else [(1, 1)]


def fields(row, expected):
    return {name: getattr(row, name) for name in expected}


@pytest.mark.parametrize(("kinds", "seed"), ALONE + TOGETHER, ids=str)
def test_exact_sums(kinds, seed):
    keys = generated(seed, kinds)
    study = lg.Study(**keys)
    for n, items in schedules(kinds):
        expected = brute(keys, n, items, hoax=keys["hoaxes"]["hoax"] if items == 1 else None)
        row, terms = assessed(study, protocol="p", measurements=n, items=items), expected.terms()
        assert (row.method, fields(row, terms)) == ("exact", approx(terms, abs=1e-10))
        if items == 1:
            row = only(lg.compare(study, protocol="p", measurements=n, false_alarm=0.1))
            assert fields(row, rates := expected.soundness(0.1)) == approx(rates, abs=1e-10)


@pytest.mark.parametrize(("kinds", "seed"), TOGETHER[::2], ids=str)
def test_sampling(kinds, seed):
    keys = generated(seed, kinds)
    n, items = schedules(kinds)[-1]
    row = assessed(
        lg.Study(**keys), protocol="p", measurements=n, items=items, method="monte-carlo"
    )
    assert all(within_error(row, x, name) for name, x in brute(keys, n, items).terms().items())


@pytest.mark.parametrize("way", [ways._by_round, ways._by_item])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kinds", [("once", "verdict"), ("once",), ("combine",)], ids=str)
def test_forms_with_no_stages(kinds, seed, way, monkeypatch):
    """These are what patterns and continuous variables get."""
    monkeypatch.setattr(backend, "ways_for", lambda *_: [way])
    keys = generated(seed, kinds)
    n = 1 if "combine" in kinds else 2
    expected = brute(keys, n, hoax=keys["hoaxes"]["hoax"])
    row = only(lg.compare(lg.Study(**keys), protocol="p", measurements=n, false_alarm=0.1))
    rates = expected.soundness(0.1) | {"total": expected.terms()["total"]}
    assert fields(row, rates) == approx(rates, abs=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kinds", [("choices",), ("once", "choices"), ("combine", "choices")], ids=str
)
def test_looking_ahead(kinds, seed):
    keys, n = generated(seed, kinds), 1 if "combine" in kinds else 2
    row = assessed(lg.Study(**keys), protocol="p", measurements=n, lookahead=True)
    assert fields(row, terms := brute(keys, n, lookahead=True).terms()) == approx(terms, abs=1e-10)


@pytest.mark.parametrize(("kinds", "seed"), [*ALONE[::6], *TOGETHER[:12:2]], ids=str)
def test_simulated_cases_have_the_total_as_their_mean(kinds, seed):
    study = lg.Study(**generated(seed, kinds))
    totals = [row.total for row in lg.assess(study, protocol="p", measurements=[1, 2]).rows]
    rows = lg.simulate(study, protocol="p", measurements=2, cases=4000).rows
    assert all(within_error(row, x, "learning_mean") for row, x in zip(rows, totals, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_the_other_commands_agree(kind):
    study, options = lg.Study(**generated(2, [kind])), {"protocol": "p", "measurements": 2}
    total = assessed(study, **options).total
    values = lg.assess(study, by_value=True, **options).rows
    assert sum(row.probability * row.total for row in values) == approx(total, abs=1e-10)
    row = only(lg.bounds(study, doubt=0, **options))
    assert (row.least, row.most) == approx((total, total), abs=1e-6)
