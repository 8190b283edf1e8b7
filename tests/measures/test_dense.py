"""Plain arrays in several tiles, with NumPy's logarithm and with the table."""

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy.special import entr, rel_entr

import leakgauge as lg
from leakgauge.measures import dense, x_log_x


@pytest.fixture(params=[True, False], ids=["log", "table"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(x_log_x, "has_quick_log", lambda: request.param)
    monkeypatch.setattr(dense, "_LARGE", 0)
    monkeypatch.setattr(dense, "_TILE", 64)
    monkeypatch.setattr(dense, "BLOCK", 256)


def test_the_table_keeps_its_promise_in_every_octave_and_at_the_ends_of_a_cell():
    ends = np.array([1, 1 + 2.0**-10, 0.5, 0.75, 2.0**-900])
    x = np.exp(np.random.default_rng(0).uniform(np.log(1e-300), 0.01, 2000))
    x = np.hstack([x, ends, np.nextafter(ends, 0), 1e-300, 1.01])
    found = x_log_x.by_table(np.ones((1, 1)), x[None])[0]
    errors = np.array([float(a / b - mpmath.log(b)) for a, b in zip(found, x, strict=True)])
    assert x_log_x.TABLE_ERROR / 2 < np.abs(errors).max() < 1.01 * x_log_x.TABLE_ERROR < 2e-10
    assert abs(errors[:2000].mean()) < 2e-12


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, lambda x: x.repeat(2, 1)[:, ::2]])
@pytest.mark.parametrize("has_prior", [False, True])
def test_the_terms_are_those_of_plain_sums(either_way, form, has_prior):
    rng = np.random.default_rng(1)
    channel = rng.dirichlet(np.full(150, 0.1), 90) * rng.uniform(0.995, 1.005, (90, 1))
    for column, tiny in enumerate([0.0, -0.0, 5e-324, 1e-310, 1e-300, 1e-200, 1e-140, 1e-30]):
        channel[:, -1] += channel[:, column]
        channel[:, column] = tiny
        channel[column, 20] += channel[column, 10]
        channel[column, 10] = tiny
    p = rng.dirichlet(np.ones(90))
    q = rng.dirichlet(np.ones(90)) if has_prior else p
    row = lg.learning(form(channel), p, q if has_prior else None, unit="nats")
    rows = (channel / channel.sum(axis=1, keepdims=True))[:, 3:]
    posterior = q[:, None] * rows / (q @ rows)
    assert row.natural == approx(p @ rel_entr(rows, p @ rows).sum(axis=1), abs=2e-10)
    assert row.total == approx(p @ rel_entr(rows, q @ rows).sum(axis=1), abs=2e-10)
    drop = entr(q).sum() - p @ rows @ entr(posterior).sum(axis=0)
    assert row.entropy_drop == approx(drop, abs=2e-10)
    assert row.remaining == approx(-p @ np.log(q) - row.total, abs=2e-10)


def test_no_leak_and_a_whole_leak_are_exact(either_way):
    rng = np.random.default_rng(2)
    p, row = rng.dirichlet(np.ones(70)), rng.dirichlet(np.ones(900))
    assert lg.learning(np.tile(row, (70, 1)), p).total == 0
    assert lg.learning(np.kron(np.eye(70), [0.3, 0.7]), p).remaining == 0


def test_a_tiny_leak_keeps_its_digits(either_way):
    bias = 1e-5
    channel = np.array([[0.5 + bias, 0.5 - bias], [0.5 - bias, 0.5 + bias]]).repeat(3, axis=1) / 3
    assert lg.learning(channel, [0.5, 0.5], unit="nats").total == approx(2 * bias**2, abs=1e-14)
