"""Timing and reporting that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "f6a98da"
STUDIES = ROOT / "tests" / "format1"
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


@contextmanager
def release():
    """A folder with the source of version 1.0.0."""
    packed = subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True
    )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=packed.stdout, cwd=folder, check=True)
        yield Path(folder)


def command_of(tree, *words, timeout=None):
    """What a whole command prints, with the code in that tree."""
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or the code is compiled in every run
    words = [sys.executable, "-m", "leakgauge", *words]
    options = {"env": environment, "capture_output": True, "timeout": timeout}
    return subprocess.run(words, check=True, **options).stdout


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
