"""The report on `tradeoff`: its size, and its time as a whole command against the release's."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import report, timed

ROOT = Path(__file__).parents[1]
STUDY = Path("src", "leakgauge", "examples", "tradeoff.toml")
RELEASE = "f6a98da"


def write(tree, page, *flags):
    """With the code in that tree, of the release's study."""
    arguments = ["-m", "leakgauge", "report", page.parent / STUDY, "-o", page, *flags]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or the release is compiled in every run
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    return page.stat().st_size / 1000


def main():
    packed = subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True
    )
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=packed.stdout, cwd=folder, check=True)
        release, page = Path(folder), Path(folder, "report.html")
        # At 2% false alarms a protocol qualifies, so its floor is worked out too.
        for flags in ([], ["--false-alarm", "0.02"]):
            works = [partial(write, tree, page, *flags) for tree in (release, ROOT)]
            rounds = [
                [timed(work, 1) for work in works] for _ in range(4)
            ]  # in turns, for fairness
            (old, old_size), (new, size) = map(min, zip(*rounds, strict=True))
            name = " ".join(["report tradeoff", *flags])
            report(f"{name}, kB", size, at_most=500, detail=f"{old_size:,.0f} kB in 1.0.0")
            detail = f"{new:.2f} s, {old:.2f} s"
            report(f"{name}, time over 1.0.0's", new / old, at_most=0.5, detail=detail)


if __name__ == "__main__":
    main()
