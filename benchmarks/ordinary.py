"""Six ordinary studies that version 1.0.0 was slow on, as whole commands against it."""

import json
import math
import subprocess
import sys
from functools import partial

from harness import ROOT, command_of, release, report, timed

import leakgauge as lg

SLOW = ROOT / "benchmarks" / "slow"
STOPPED = 90
CASES = {
    "one_hot": ("assess", [], ["total"]),
    "dead_time": ("assess", [], ["total", "natural"]),
    "template_light": ("compare", ["--measurements", "1"], ["leak", "detection", "best_detection"]),
    "filter": ("compare", [], ["leak", "best_detection"]),
    "fresh_key": ("budget", ["--limit", "5"], []),
    "two_readings": ("bounds", ["--measurements", "2"], ["least", "most", "capacity", "epsilon"]),
}
"""Each study's command, its flags, and the fields to compare."""


def check_agreement(old, new, fields):
    for field in fields:
        error = math.hypot(*(row["stderr"].get(field, 0) for row in (old, new)))
        assert abs(old[field] - new[field]) <= 4 * error + 1e-5, (field, old, new)


def check_budget(study, row):
    """Version 1.0.0 does not finish, so `assess` must agree with the total at the last count."""
    (own,) = lg.assess(study, measurements=row["max_measurements"] or 10_000, seed=1).rows
    check_agreement({"total": own.total, "stderr": own.stderr}, row, ["total"])


def main(names):
    with release() as folder:
        command_of(folder, "assess", SLOW / "two_readings.toml")  # compiles its bytecode
        for name in names:
            (command, flags, fields), study = CASES[name], SLOW / f"{name}.toml"
            words = [command, study, *flags, "--json"]
            new, ours = timed(partial(command_of, ROOT, *words))
            (row,) = json.loads(ours)["results"]
            try:
                old, theirs = timed(partial(command_of, folder, *words, timeout=STOPPED), 1)
                check_agreement(json.loads(theirs)["results"][0], row, fields)
            except subprocess.TimeoutExpired:
                old = STOPPED
            if command == "budget":
                check_budget(study, row)
            detail = f"{'over ' * (old == STOPPED)}{old:.1f} s, {new:.2f} s"
            report(f"{command} {name}: times faster than 1.0.0", old / new, 10, detail=detail)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
