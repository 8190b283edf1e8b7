"""Every command that needs only a study, on the bundled, the stored and some generated studies.

    python benchmarks/commands.py [STUDY ...]

Each runs with its defaults, on one thread and without start-up. Times are processor seconds.
"""

import multiprocessing
import resource
import signal
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from harness import STUDIES, report

import leakgauge as lg
from leakgauge.analysis.example import bundled

LONG, STOPPED = 5, 15
COMMANDS = {
    "check": {},
    "assess": {},
    "guess": {},
    "simulate": {},
    "compare": {},
    "barrier": {"detection": 0.5},
    "bounds": {},
    "budget": {"limit": 1},
    "policy": {},
    "report": {},
}
READINGS = {
    "count": "poisson(20 * y)",
    "gauge": "normal(y, 0.2)",
    "laplace": "laplace(y, 0.3)",
    "wait": "exponential(y)",
    "heavy": "student_t(y, 0.3, 4)",
    "bins": "poisson(y * [5, 20, 9])",
    "spectrum": "poisson(3 + 30 * exp(-y * range(64) / 64))",
    "bits": "bernoulli(0.05 + y * range(12) / 60)",
}
NUISANCES = (None, "item", "measurement")


def generated():
    """Each reading of a secret plus an offset, which is absent, kept or redrawn."""
    for (name, reading), scope, cells in product(READINGS.items(), NUISANCES, (40, None)):
        grid = {"cells": cells} if cells else {}
        law = {"truth": "normal(2, 0.3)", "prior": "uniform()"}
        variables = {"x": {"values": {"from": 1, "to": 3, **grid}, **law}}
        if scope:
            values = {"from": 0, "to": 1, "cells": 10}
            variables["offset"] = {"values": values, "truth": "uniform()", "scope": scope}
        outputs = {"y": "x + offset" if scope else "x", "reading": reading}
        study = lg.Study(
            variables=variables,
            secrets={"x": "x"},
            hoaxes={"low": {"x": 1.1}},
            protocols={"p": {"outputs": outputs, "reveal": "reading", "measurements": [1, 3]}},
        )
        yield f"{name}, {scope or 'no'} offset, {cells or 'no'} cells", study


def run(command, study):
    start = time.process_time()
    try:
        getattr(lg, command)(study, jobs=1, **COMMANDS[command])
    except lg.InputError:
        return None
    return time.process_time() - start


def seconds(command, study):
    """None where the command does not apply, and inf where it was stopped."""
    ours, theirs = multiprocessing.Pipe()

    def limited():
        resource.setrlimit(resource.RLIMIT_CPU, (STOPPED, STOPPED))
        theirs.send(run(command, study))

    child = multiprocessing.get_context("fork").Process(target=limited)
    child.start()
    theirs.close()
    child.join()
    return np.inf if child.exitcode == -signal.SIGKILL else ours.recv()


def main(studies):
    for command in COMMANDS:  # so that each child has the imports
        run(command, bundled()["tradeoff"])
    times = {command: [] for command in COMMANDS}
    for (name, study), command in product(studies.items(), COMMANDS):
        if (found := seconds(command, study)) is not None:
            times[command].append(found)
            if found > LONG:
                print(f"{command} {name}: {found:.1f} s", flush=True)
    for command, found in times.items():
        if found:
            detail = f"{np.sum(np.greater(found, LONG))} of {len(found)} over {LONG} s"
            report(f"{command}, median seconds", np.median(found), detail=detail)


if __name__ == "__main__":
    stored = [*STUDIES.glob("*.toml"), *STUDIES.with_name("patterns").glob("*.toml")]
    usual = {path.stem: path for path in sorted(stored)} | bundled() | dict(generated())
    main({Path(path).stem: path for path in sys.argv[1:]} or usual)
