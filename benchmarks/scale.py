"""Time and memory on 1,024 bins, as the number of states grows tenfold."""

from harness import STUDIES, in_fresh_process, report

PROGRAM = """
import tomllib
given = tomllib.loads(open({path!r}).read())
del given["data"]
for variable in given["variables"].values():
    variable["values"]["cells"] = {cells}
study = lg.Study(**given, constants={{"e": (np.arange(1024) + 0.5) / 1024}})
(row,) = lg.assess(study, secret="both", unit="bits", tolerance=0.01).rows
assert row.stderr["total"] <= 0.01
"""

if __name__ == "__main__":
    path = str(STUDIES / "spectrum.toml")
    (small, small_peak), (large, large_peak) = (
        in_fresh_process(PROGRAM.format(path=path, cells=cells)) for cells in (317, 1000)
    )
    report(
        "1,024 bins, 100,000 states, to 0.01 bits: peak MB",
        small_peak,
        at_most=2000,
        detail=f"{small:.1f} s",
    )
    report("1,000,000 states: peak MB", large_peak, at_most=2000, detail=f"{large:.1f} s")
    report("  time over that of 100,000", large / small, at_most=12)
