"""Against Pyro's estimators of information gain. Optional: pip install torch==2.13.0 pyro-ppl"""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from continuous import ENERGIES, MEANS, SDS, TOLERANCE, rates_of, with_the_true_prior
from harness import report, timed
from pyro.contrib.oed.eig import nmc_eig, posterior_eig, vnmc_eig

STEPS, BATCH, OUTER, RUNS = 2000, 256, 1000, 100
means, sds, energies = (torch.tensor(x, dtype=torch.float32) for x in (MEANS, SDS, ENERGIES))
centre = rates_of(means, energies, torch.exp).sqrt()


def model(design):
    with pyro.plate_stack("draws", design.shape[:-1]):
        scores = pyro.sample("scores", dist.Normal(torch.zeros(8), 1).to_event(1))
        rates = rates_of(means + sds * scores, energies, torch.exp)
        pyro.sample("counts", dist.Poisson(rates).to_event(1))


class Guide(torch.nn.Module):
    """A Normal whose mean is a line plus a small network in the roots of the counts."""

    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(128, 8)
        self.bend = torch.nn.Sequential(
            torch.nn.Linear(128, 64), torch.nn.SiLU(), torch.nn.Linear(64, 8)
        )
        self.root = torch.nn.Parameter(torch.zeros(8, 8))

    def forward(self, seen, design, *labels):
        pyro.module("guide", self)
        x = (seen["counts"].sqrt() - centre) / 4
        root = self.root.tril(-1) + self.root.diag().exp().diag()
        with pyro.plate_stack("draws", design.shape[:-1]):
            pyro.sample(
                "scores", dist.MultivariateNormal(self.line(x) + self.bend(x), None, None, root)
            )


def main():
    ours, gain = with_the_true_prior()
    pyro.set_rng_seed(0)
    pyro.enable_validation(False)
    given, guide = (model, torch.zeros(1, 1), "counts", "scores"), Guide()
    optimiser = pyro.optim.ClippedAdam({"lr": 0.02, "lrd": 0.02 ** (1 / STEPS)})
    training, _ = timed(lambda: posterior_eig(*given, BATCH, STEPS, guide, optimiser), 1)
    estimators = {
        "nmc_eig, 100 inner draws": (0, lambda: nmc_eig(*given, N=OUTER // 10, M=100)),
        "posterior_eig": (training, lambda: posterior_eig(*given, OUTER, 0, guide, None)),
    } | {
        f"vnmc_eig, {m} inner draws": (
            training,
            lambda m=m: vnmc_eig(*given, (OUTER, m), 0, guide, None),
        )
        for m in (8, 32)
    }
    times = {}
    for name, (before, estimate) in estimators.items():
        with torch.no_grad():
            seconds, values = timed(lambda e=estimate: [float(e()) for _ in range(RUNS)], 1)
        bias, error = np.mean(values) - gain, np.std(values, ddof=1) / np.sqrt(RUNS)
        report(f"{name}: bias", bias, detail=f"± {error:.3f}, in {before:.0f} + {seconds:.1f} s")
        if abs(bias) < TOLERANCE + 2 * error:  # in Pyro's favour, such a bias counts as none
            times[name] = before + seconds * (error / TOLERANCE) ** 2
    best = min(times, key=times.get)
    detail = f"{best}: {times[best]:.0f} s, {ours:.2f} s"
    report(
        "times faster than Pyro's best, to the same RMS error",
        times[best] / ours,
        100,
        detail=detail,
    )


if __name__ == "__main__":
    main()
