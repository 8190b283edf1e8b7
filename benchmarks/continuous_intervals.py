"""How often nested sampling's 95% interval holds the true value, over 200 seeds."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import report

import leakgauge as lg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from known_integrals import CASES

SEEDS, TOLERANCE = 200, 0.05
TERMS = ("total", "natural", "corrective", "entropy_drop")


@cache
def case(name):
    return CASES[name]()


def misses(name, seed):
    """For each known term, how far off it is, and its standard error."""
    study, known = case(name)
    (row,) = lg.assess(study, seed=seed, jobs=1, tolerance=TOLERANCE).rows
    return {x: (getattr(row, x) - known[x], row.stderr[x]) for x in TERMS if x in known}


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for name in sys.argv[1:] or CASES:
            runs = list(pool.map(partial(misses, name), range(SEEDS)))
            for term in runs[0]:
                off, errors = np.transpose([run[term] for run in runs])
                covered = 100 * np.mean(np.abs(off) <= 1.96 * errors)
                detail = (
                    f"bias {off.mean():+.4f}, spread {off.std():.4f}, error {errors.mean():.4f}, "
                    f"at worst {np.abs(off / errors).max():.1f} errors off"
                )
                report(f"{name}, {term}: % covered", covered, 92, 98, detail)
