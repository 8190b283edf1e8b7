"""The report on `tradeoff`: its size, and its time as a whole command against the release's."""

from functools import partial
from pathlib import Path

from harness import ROOT, command_of, release, report, timed

STUDY = Path("src", "leakgauge", "examples", "tradeoff.toml")


def write(tree, page, *flags):
    """With the code in that tree, of the release's study."""
    command_of(tree, "report", page.parent / STUDY, "-o", page, *flags)
    return page.stat().st_size / 1000


def main():
    with release() as folder:
        page = folder / "report.html"
        # At 2% false alarms a protocol qualifies, so its floor is worked out too.
        for flags in ([], ["--false-alarm", "0.02"]):
            works = [partial(write, tree, page, *flags) for tree in (folder, ROOT)]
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
