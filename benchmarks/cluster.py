"""Two Dask workers against one, each with one thread. Arguments pick rows by name.

The digits must be those of this process. Beside each ratio stands the share of the processor
time that the client and the scheduler took: on two cores, they take it from the workers.
"""

import sys
import time
import tomllib
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from harness import STUDIES, report, timed
from stages import LEVELS, LIGHT, T

import leakgauge as lg

EXAMPLES = Path(lg.__file__).with_name("examples")


def sweep():
    given = tomllib.loads((STUDIES / "spectrum.toml").read_text().replace("40 *", "height *"))
    given["data"]["e"]["file"] = STUDIES / "energy.csv"
    study, heights = lg.Study(**given, constants={"height": 40}), np.linspace(20, 59, 40)
    return partial(lg.sweep, study, vary={"height": heights}, secret="both", tolerance=0.002)


def entrywise():
    study = lg.load(STUDIES.with_name("patterns") / "radiograph.toml")
    return partial(lg.assess, study, protocol="source", secret="pattern", tolerance=0.004)


def continuous():
    study = lg.load(EXAMPLES / "eight_unknowns.toml")
    return partial(lg.assess, study, secret="all", tolerance=0.0015)


def staged():
    outputs = LIGHT | {"green": "counts < level"}
    protocols = {"p": {"choices": {"level": LEVELS}, "outputs": outputs, "reveal": "green"}}
    study = lg.Study(variables={"t": T}, protocols=protocols)
    return partial(lg.assess, study, measurements=20, tolerance=0.0003)


def design_of(**vary):
    given = tomllib.loads((EXAMPLES / "hoax_range.toml").read_text())
    outputs = {"x": "normal(t, sd)", "green": "x < level"}
    given["protocols"] = {"p": {"outputs": outputs, "reveal": "green", "accept": "green > 0.5"}}
    study = lg.Study(**given | {"constants": {"sd": 0.1, "level": 0.5}})
    return partial(lg.design, study, vary=vary, detection=0.95)


def design_lists():
    return design_of(sd=np.linspace(0.01, 0.1, 15), level=np.linspace(0.45, 0.6, 15))


def design_list_and_range():
    return design_of(sd=np.linspace(0.01, 0.06, 4), level={"from": 0.3, "to": 0.7})


def design_ranges():
    return design_of(sd={"from": 0.005, "to": 0.3}, level={"from": 0.3, "to": 0.7})


@contextmanager
def cluster_of(workers):
    """Its address, and the processor time of its workers so far."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(lambda: lg.design.__name__ + lg.assess.__name__)  # imports are not the work
        yield cluster.scheduler_address, lambda: sum(client.run(time.process_time).values())


def main(names):
    works, times, shares = {name: globals()[name]() for name in names}, {}, {}
    wanted = {name: work().to_json() for name, work in works.items()}
    for workers in (1, 2):  # leakgauge itself holds BLAS to one thread in every task
        with cluster_of(workers) as (address, busy):
            for name, work in works.items():
                before = np.array([time.process_time(), busy()])
                times[name, workers], result = timed(partial(work, executor=address), 1)
                here, there = np.array([time.process_time(), busy()]) - before
                shares[name] = here / (here + there)
                assert result.to_json() == wanted[name]
    for name in names:
        one, two = times[name, 1], times[name, 2]
        detail = f"{one:.1f} s, {two:.1f} s; {shares[name]:.0%} here"
        report(f"{name}: speed of two workers over one", one / two, 1.7, detail=detail)


if __name__ == "__main__":
    every = "sweep entrywise continuous staged design_lists design_list_and_range design_ranges"
    main(sys.argv[1:] or every.split())
