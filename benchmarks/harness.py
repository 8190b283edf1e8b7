"""Timing and reporting that the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

STUDIES = Path(__file__).parents[1] / "tests" / "format1"
COMMAND = str(Path(sys.executable).with_name("leakgauge"))


def timed(work, repeats=3):
    """The shortest time of several runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def report(work, value, at_least=None, at_most=None, detail=""):
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    limits = [f"{sign} {x:g}" for sign, x in ((">=", at_least), ("<=", at_most)) if x is not None]
    verdict = f"{'met' if met else 'MISSED'} ({', '.join(limits)})" if limits else ""
    print(f"{work:<58} {value:>9.4g}  {verdict:<22} {detail}", flush=True)


def in_fresh_process(code):
    """The seconds that some statements take, and the process's peak memory in MB."""
    program = (
        "import resource, time, numpy as np, leakgauge as lg\n"
        f"start = time.perf_counter()\n{code}\n"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    seconds, kilobytes = done.stdout.split()[-2:]
    return float(seconds), int(kilobytes) / 1000
