"""Open a study file, and the data files that it names."""

import hashlib
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed
from leakgauge.files.array_files import ArrayFiles
from leakgauge.files.cells import TABLE_TYPES
from leakgauge.files.disk import decode, read_bytes
from leakgauge.files.layout import KEYS
from leakgauge.model.checks import check_study
from leakgauge.model.parts import FORMAT, DataFile, Loaded
from leakgauge.model.study import Study
from leakgauge.model.table import Table

_KEY_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*{_KEY_PART}[ \t]*){{{limits.KEY_DEPTH}}}")


def load(path: str | os.PathLike[str]) -> Study:
    """Read a study file. The paths in it are relative to the file."""
    path = Path(path)
    text = decode(read_bytes(path, limits.STUDY_BYTES), path)
    given = parsed(text, path)
    if "format" not in given:
        raise InputError(
            "format", f"is missing. Put format = {FORMAT} on the first line of {path}."
        )
    if given["format"] == FORMAT and (python_only := sorted(given.keys() & {"functions", "text"})):
        raise InputError(python_only[0], "is not a known key in a study file. Remove it.")
    arrays = ArrayFiles(path.parent)
    if given["format"] == FORMAT:
        arrays.fill_in(given)
    study = Study(**given | {"text": text})
    study._array_files = arrays.digests
    return with_data(study, path.parent)


def parsed(text: str, path: Path) -> dict[str, Any]:
    if _DEEP_KEY.search(text):  # tomllib's time and memory grow with the square of a key's depth
        raise TooLargeError(path, f"has a key nested more than {limits.KEY_DEPTH} deep. Remove it.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise TooLargeError(
            path, "nests lists or tables too deeply. Two levels are enough."
        ) from None
    except ValueError as error:
        raise InputError(
            path,
            f"is not valid TOML: {error}. Look there, and on the line above, for a missing quote, "
            "bracket or comma; expressions and labels go in quotes.",
        ) from None


def with_data(study: Study, folder: Path = Path()) -> Study:
    """The study with its data files read."""
    if all(isinstance(entry, Loaded) for entry in study.data.values()):
        return study
    data = {}
    for name, entry in study.data.items():
        try:
            data[name] = entry if isinstance(entry, Loaded) else _read(entry, folder / entry.file)
        except InputError as error:
            raise type(error)(f"data.{name}", str(error)) from None
    study = study.model_copy(update={"data": data})
    check_study(study)
    return study


def _read(entry: DataFile, path: Path) -> Loaded:
    from leakgauge.files.spectra import PARSERS, read_spectrum
    from leakgauge.files.tables import read_array, read_table

    suffix = path.suffix.lower()
    options = {
        **dict.fromkeys(TABLE_TYPES, ("column", "sheet", *KEYS)),
        ".npy": (),
        **dict.fromkeys(PARSERS, ("index",)),
    }
    if suffix not in options:
        raise InputError(path, f"is of no known type. Use one of {listed(options)}.")
    for key in ("column", "sheet", "index", *KEYS):
        if getattr(entry, key) is not None and key not in options[suffix]:
            raise InputError(path, f"'{key}' does not apply to a {suffix} file. Remove it.")
    data = read_bytes(path, limits.DATA_BYTES)
    if suffix in PARSERS:
        counts, warnings = read_spectrum(data, path, entry.index)
        value = Table(counts)
    elif suffix == ".npy":
        value, warnings = read_array(data, path), ()
    else:
        value, warnings = read_table(data, path, entry)
    # As the study names the file, so that results do not depend on where it was opened from.
    warnings = tuple(text.replace(str(path), entry.file, 1) for text in warnings)
    digest = hashlib.sha256(data).hexdigest()
    return Loaded(entry.file, digest, value, warnings, (entry, path.absolute()))
