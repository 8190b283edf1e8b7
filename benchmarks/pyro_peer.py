"""Against Pyro's nested Monte Carlo. Optional: pip install torch==2.13.0 pyro-ppl"""

import tomllib

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from harness import STUDIES, report, timed
from pyro.contrib.oed.eig import nmc_eig
from sampling import TOLERANCE, spectrum_arrays

import leakgauge as lg

OUTER, INNER, RUNS = 100, 2000, 20


def main():
    rates, truth = map(torch.tensor, spectrum_arrays())
    given = tomllib.loads((STUDIES / "spectrum.toml").read_text())
    given["data"]["e"]["file"] = STUDIES / "energy.csv"
    for variable in given["variables"].values():
        variable["prior"] = variable["truth"]
    ours, result = timed(lambda: lg.assess(lg.Study(**given), secret="both", tolerance=TOLERANCE))

    def model(design):
        with pyro.plate_stack("draws", design.shape[:-1]):
            state = pyro.sample("state", dist.Categorical(truth))
            return pyro.sample("counts", dist.Poisson(rates[state]).to_event(1))

    pyro.set_rng_seed(0)
    pyro.enable_validation(False)
    design = torch.zeros(1, 1)
    seconds, values = timed(
        lambda: [
            float(nmc_eig(model, design, "counts", "state", N=OUTER, M=INNER)) for _ in range(RUNS)
        ],
        1,
    )
    error = np.std(values, ddof=1) / np.sqrt(RUNS)
    theirs = seconds * (error / TOLERANCE) ** 2
    report(
        "spectrum to 0.001 nats: times faster than nmc_eig",
        theirs / ours,
        1000,
        detail=f"{theirs:.0f} s, {ours:.2f} s",
    )
    report(
        f"  its estimate less ours, {INNER} inner draws (nats)",
        np.mean(values) - result.rows[0].total,
        detail=f"± {error:.3f}",
    )
    coarse = [float(nmc_eig(model, design, "counts", "state", N=OUTER, M=100)) for _ in range(RUNS)]
    report(
        "  the same, 100 inner draws",
        np.mean(coarse) - result.rows[0].total,
        detail=f"± {np.std(coarse, ddof=1) / np.sqrt(RUNS):.3f}",
    )


if __name__ == "__main__":
    main()
