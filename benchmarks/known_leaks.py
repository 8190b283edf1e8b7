"""Samples with a continuous secret or several columns, and the nats that each really leaks."""

import math
from functools import partial

import numpy as np
from scipy import special, stats


def normals(rho, rng, rows, columns=1, noise=0):
    s = rng.normal(size=(rows, columns))
    x = rho * s + math.sqrt(1 - rho**2) * rng.normal(size=s.shape)
    return s, np.hstack([x, rng.normal(size=(rows, noise))])


def shared(rho):
    return -math.log(1 - rho**2) / 2


def through(mean, spread, rng, rows):
    s = rng.normal(size=rows)
    return s, rng.normal(mean(s), spread(s))


def integrated(mean, spread):
    """The leak of `through`, as h(x) - h(x | s) on a grid."""
    s = np.linspace(-6, 6, 1201)
    weights, steps = stats.norm.pdf(s) * (s[1] - s[0]), np.linspace(-8, 8, 6001)
    density = weights @ stats.norm.pdf(np.sinh(steps), *np.c_[mean(s), spread(s)].T[..., None])
    whole = special.entr(density) @ np.cosh(steps) * (steps[1] - steps[0])
    return whole - weights @ stats.norm.entropy(0, spread(s))


def curve(mean, spread):
    return partial(through, mean, spread), integrated(mean, spread)


def steady(sd, s):
    return np.full_like(s, sd)


def wave(s):
    return np.sin(3 * s)


def positive(s):
    return np.maximum(s, 0)


def half_zeros(rng, rows):
    s, x = through(positive, partial(steady, 0.3), rng, rows)
    return positive(s), x


def rounded(rng, rows):
    s, x = normals(0.75, rng, rows)
    return s.round(2), x


def total(rng, rows):
    s = normals(0.9, rng, rows)
    return np.hstack(s), s[0] + s[1] + rng.normal(size=(rows, 1))


def label_and_number(rng, rows):
    """The label flips the number's sign, so neither leaks alone."""
    s, x = normals(0.75, rng, rows)
    signs = rng.choice([-1, 1], rows)
    return [np.where(signs > 0, "up", "down"), s[:, 0]], signs * x[:, 0]


def sign_apart(rng, rows):
    s, x = normals(0.75, rng, rows, noise=6)
    return s, np.c_[x[:, 0] * np.sign(x[:, 1]), x[:, 1:]]


def spread_thin(rng, rows):
    s = rng.normal(size=(rows, 1))
    return s, s / 5 + rng.normal(size=(rows, 50))


def common_noise(rng, rows):
    s, x = normals(0.75, rng, rows)
    common = 20 * rng.exponential(size=(rows, 1))
    return s, np.c_[common, common + x]


def bits(rng, rows):
    s = rng.integers(2, size=(rows, 16))
    return s, s.sum(axis=1) + rng.normal(0, 2, rows)


def unrelated(make, rng, rows):
    return make(rng, rows)[0], make(rng, rows)[1]


LEAKS = {
    "correlation 0.75": (partial(normals, 0.75), shared(0.75)),
    "correlation 0.2": (partial(normals, 0.2), shared(0.2)),
    "correlation 0.99": (partial(normals, 0.99), shared(0.99)),
    "correlation 0.9999": (partial(normals, 0.9999), shared(0.9999)),
    "0.75, rounded to two places": (rounded, shared(0.75)),
    "0.75, beside 20 columns of noise": (partial(normals, 0.75, noise=20), shared(0.75)),
    "0.75, its sign in another column": (sign_apart, shared(0.75)),
    "0.75, under common noise": (common_noise, shared(0.75)),
    "a square": curve(np.square, partial(steady, 0.3)),
    "a wave": curve(wave, partial(steady, 0.2)),
    "the spread alone": curve(np.zeros_like, np.exp),
    "half of the secrets are 0": (half_zeros, integrated(positive, partial(steady, 0.3))),
    "50 weak columns": (spread_thin, math.log(3) / 2),
    "3 secrets at 0.75": (partial(normals, 0.75, columns=3), 3 * shared(0.75)),
    "10 secrets at 0.5": (partial(normals, 0.5, columns=10), 10 * shared(0.5)),
    "the sum of 2 correlated secrets": (total, math.log(4.8) / 2),
    "a label and a number": (label_and_number, shared(0.75)),
    "the sum of 16 bits": (bits, math.log(2) / 2),  # the sum is Normal to 1e-5 nats
}


def as_columns(secrets, observed):
    """For `estimate`, with the names of the secret's columns."""
    parts = secrets if isinstance(secrets, list) else [secrets]
    named = {f"s{place}": part for place, part in enumerate(parts)}
    return named | {"x": observed}, list(named)
