"""`paper`: the figures of Macdonald and Kemp, from the bundled studies."""

import os
from pathlib import Path

from leakgauge.analysis.example import bundled
from leakgauge.analysis.simulate import simulate
from leakgauge.errors import InputError
from leakgauge.results.paper_figures import paper_figures
from leakgauge.results.plots.canvas import save, styled
from leakgauge.results.result import Result
from leakgauge.results.rows import CaseRow, SimulateRow


def paper(
    folder: str | os.PathLike[str] = "paper", *, cases: int = 10_000, seed: int = 0
) -> Result[SimulateRow | CaseRow]:
    """Write figure1.png to figure4.png, and return the rows at 1, 10 and 100 measurements."""
    results = [
        simulate(bundled()[study], protocol=protocol, cases=cases, measurements=100, seed=seed)
        for study, protocol in (("counts", "open"), ("keyed", "misjudged_key"))
    ]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            folder, f"cannot be made ({error.strerror}). Name another folder."
        ) from None
    with styled("default"):
        for number, figure in enumerate(paper_figures(*results), 1):
            save(figure, Path(folder) / f"figure{number}.png")
    rows = tuple(result.rows[n - 1] for result in results for n in (1, 10, 100))
    caption = f"Wrote figure1.png to figure4.png in {folder}. {results[0].caption}"
    return Result(rows=rows, unit="bits", seed=seed, caption=caption)
