"""`example`: the bundled studies."""

import os
import tomllib
from pathlib import Path

from leakgauge.caller import checked_choice
from leakgauge.errors import InputError
from leakgauge.files.disk import write_whole
from leakgauge.results.result import Result
from leakgauge.results.rows import ExampleRow


def bundled() -> dict[str, Path]:
    folder = Path(__file__).parents[1] / "examples"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def example(name: str | None = None, folder: str | os.PathLike[str] = ".") -> Result[ExampleRow]:
    """List the bundled studies; or write the one named into `folder`, never over a file."""
    studies = bundled()
    caption = "Write one into this folder with: leakgauge example NAME"
    if name is not None:
        name = checked_choice("example", name.removesuffix(".toml"), studies)
        studies, target = {name: studies[name]}, Path(folder) / f"{name}.toml"
        if os.path.lexists(target):
            raise InputError(target, "exists already. Move it, or work in another folder.")
        write_whole(target, studies[name].read_bytes())
        caption = f"Wrote {target}. Next: leakgauge assess {target}"
    titles = {key: tomllib.loads(path.read_text("utf-8"))["title"] for key, path in studies.items()}
    rows = (
        ExampleRow(name=key, title=title, method=None, stderr={}, warnings=())
        for key, title in titles.items()
    )
    omitted = frozenset({"method", "stderr"})
    return Result(rows=tuple(rows), unit="bits", seed=0, caption=caption, omitted=omitted)
