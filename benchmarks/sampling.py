"""Monte Carlo on a 256-bin spectrum: the time to a given standard error."""

from functools import partial

import numpy as np
from harness import STUDIES, report, timed
from scipy.special import logsumexp

import leakgauge as lg

TOLERANCE, SEEDS = 0.001, 12


def spectrum_arrays():
    """The rates [states, bins] and the true probabilities of spectrum.toml, without leakgauge."""
    e, middles = (np.arange(256) + 0.5) / 256, (np.arange(64) + 0.5) / 64
    line, shield = (x.reshape(-1, 1) for x in np.meshgrid(0.3 + 0.4 * middles, 0.5 + 1.5 * middles))
    rates = (
        2 + 4 * np.exp(-shield * e) + 40 * np.exp(-0.3 * shield - 0.5 * ((e - line) / 0.05) ** 2)
    )
    truth = np.exp(-0.5 * ((line - 0.5) / 0.05) ** 2 - 0.5 * ((shield - 1.2) / 0.2) ** 2).ravel()
    return rates, truth / truth.sum()


def plain_numpy(draws):
    """Draw s and o, multiply, logsumexp."""
    (rates, truth), rng, learnt = spectrum_arrays(), np.random.default_rng(0), []
    log_rates, totals = np.log(rates), rates.sum(axis=1)
    for _ in range(draws // 1000):
        states = rng.choice(len(truth), 1000, p=truth)
        logs = rng.poisson(rates[states]) @ log_rates.T - totals
        learnt.append(logs[np.arange(1000), states] - logsumexp(logs, axis=1) + np.log(len(truth)))
    return np.mean(learnt), np.std(learnt) / np.sqrt(draws)


def main():
    study = lg.load(STUDIES / "spectrum.toml")
    plain, ours = [], {None: [], 1: []}
    for seed in range(SEEDS):  # the draws vary with it; and in turns, for fairness
        seconds, (value, error) = timed(lambda: plain_numpy(10_000))
        plain.append(seconds * (error / TOLERANCE) ** 2)  # its error falls with the root of time
        for jobs, times in ours.items():
            options = {"secret": "both", "tolerance": TOLERANCE, "jobs": jobs, "seed": seed}
            seconds, (row,) = timed(partial(lg.assess, study, **options))
            assert row.stderr["total"] <= TOLERANCE
            assert abs(row.total - value) < 4 * error
            times.append(seconds)
    for jobs, times in ours.items():
        work = "  on one thread" if jobs else "spectrum to 0.001 nats: times faster than NumPy"
        detail = f"{np.mean(plain):.0f} s, {np.mean(times):.3f} s"
        report(work, np.mean(plain) / np.mean(times), None if jobs else 1000, detail=detail)
    for tolerance in (0.005, TOLERANCE):
        one, three = (
            timed(lambda s=s, t=tolerance: lg.assess(study, secret=s, tolerance=t))[0]
            for s in ("both", None)
        )
        report(
            f"three secrets over one, to {tolerance} nats",
            three / one,
            at_most=2,
            detail=f"{one:.2f} s, {three:.2f} s",
        )


if __name__ == "__main__":
    main()
