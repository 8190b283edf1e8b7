"""A 40-point sweep of a spectrum on one Dask worker and on two, each with one thread."""

import tomllib

import numpy as np
from distributed import LocalCluster
from harness import STUDIES, report, timed

import leakgauge as lg


def main():
    given = tomllib.loads((STUDIES / "spectrum.toml").read_text().replace("40 *", "height *"))
    given["data"]["e"]["file"] = STUDIES / "energy.csv"
    study, times, results = lg.Study(**given, constants={"height": 40}), [], []
    for workers in (1, 2):  # leakgauge itself holds BLAS to one thread in every task
        with LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster:
            options = {"secret": "both", "tolerance": 0.002, "executor": cluster.scheduler_address}
            seconds, result = timed(
                lambda o=options: lg.sweep(study, vary={"height": np.linspace(20, 59, 40)}, **o), 2
            )
        times.append(seconds)
        results.append(result.to_json())
    assert results[0] == results[1]
    report(
        "40-point sweep: speed of two workers over one",
        times[0] / times[1],
        1.7,
        detail=f"{times[0]:.1f} s, {times[1]:.1f} s",
    )


if __name__ == "__main__":
    main()
