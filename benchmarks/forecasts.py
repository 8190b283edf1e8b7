"""`check` beside `assess`: how often the method is right, and the forecast over the real time.

    python benchmarks/forecasts.py [STUDY ...]

The default is the bundled and the stored studies. Times are the CPU time of one thread.
"""

import resource
import subprocess
import sys
import time
from itertools import groupby
from pathlib import Path

import numpy as np
from harness import STUDIES, report

import leakgauge as lg
from leakgauge.analysis.example import bundled
from leakgauge.analysis.request import opened
from leakgauge.analysis.terms import terms_of
from leakgauge.measures.utility import secrets_in_utility

WORTH_FORECASTING = 0.1
"""Seconds. Where the forecast and the real time are both below it, nobody minds."""


def command_time(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "leakgauge", "check", path], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def assessed(path):
    """For each protocol and schedule: each secret's method, and the seconds."""
    with opened(path, {"jobs": 1}) as request:
        secrets = list(dict.fromkeys([*request.secrets, *secrets_in_utility(request.study)]))
        for protocol in request.protocols:
            backend = request.backend(protocol, secrets)
            for schedule in request.schedules(protocol):
                start = time.process_time()
                found = terms_of(backend, schedule, request.effort)
                methods = [found.about(place).method for place in range(len(request.secrets))]
                yield (protocol, *schedule), (methods, time.process_time() - start)


def compared(path):
    """For each protocol and schedule: whether each method is right, the forecast and the time."""

    def key(row):
        return row.protocol, row.measurements, row.items

    real = dict(assessed(path))
    for own, group in groupby(sorted(lg.check(path, jobs=1).rows, key=key), key):
        rows, (methods, seconds) = list(group), real[own]
        right = [row.method == method for row, method in zip(rows, methods, strict=True)]
        forecast = sum(row.seconds or 0 for row in rows)
        if not all(right) or max(forecast, seconds) > max(1, 5 * min(forecast, seconds)):
            wrong = "" if all(right) else ", by another method"
            print(f"{path.stem} {own}: {forecast:.2g} s forecast, {seconds:.2g} s taken{wrong}")
        yield right, forecast, seconds


def main(paths):
    found, commands = [], {path: command_time(path) for path in paths}
    for path in paths:
        try:
            found += compared(path)
        except lg.InputError as error:
            print(f"{path.stem} is refused at {error.where}")
    right = np.hstack([each for each, _, _ in found])
    report("rows with the method of assess", right.mean(), detail=f"of {len(right)}")
    ratios = np.array([a / b for _, a, b in found if max(a, b) > WORTH_FORECASTING])
    for share in (5, 50, 95):
        report(f"forecast over real time, {share}th percentile", np.percentile(ratios, share))
    for factor in (3, 10):
        near = (np.abs(np.log(ratios)) <= np.log(factor)).mean()
        report(f"forecasts within a factor of {factor}", near, detail=f"of {len(ratios)}")
    slowest = max(commands, key=commands.get)
    report("the whole command, median seconds", np.median([*commands.values()]))
    report("the whole command, most seconds", commands[slowest], at_most=2, detail=slowest.stem)


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])] or [*bundled().values(), *sorted(STUDIES.glob("*.toml"))])
