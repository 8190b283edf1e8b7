"""Write a study file, with its arrays and data files beside it."""

import hashlib
import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.files.disk import as_path, check_writable, read_bytes, write_new, write_whole
from leakgauge.files.study import parsed, with_data
from leakgauge.files.study_keys import keys_of
from leakgauge.files.toml_text import toml_text
from leakgauge.model.parts import DataFile, Loaded
from leakgauge.model.study import Study
from leakgauge.numerics import Values


def save_study(study: Study, target: str | os.PathLike[str]) -> None:
    path = as_path(target)
    if path.suffix.lower() != ".toml":
        raise InputError(path, "would hold a study. End its name in .toml.")
    check_writable(path)
    beside = _Beside(path)
    study = _with_copies(with_data(study), beside)
    text = _as_written(study, path) or toml_text(keys_of(study, beside.array))
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        near = shown(text[max(error.start - 20, 0) : error.end])
        raise InputError("save", f"the text {near} is not valid Unicode. Retype it.") from None
    if len(data) > limits.STUDY_BYTES:
        most = f"{limits.STUDY_BYTES // 10**6} MB"
        raise TooLargeError(path, f"would pass the limit of {most}. Give hoaxes fewer members.")
    beside.write_with(data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read(path: Path) -> bytes | None:
    with suppress(InputError):
        if path.is_file():
            return read_bytes(path, limits.DATA_BYTES)
    return None


def _mode(path: Path) -> int:
    return path.stat().st_mode & 0o666 | 0o600 if path.exists() else 0o666


@dataclass
class _Beside:
    """The files that go with a study. One that exists is used if it is the same, and never
    replaced: another study may name it."""

    study: Path
    planned: dict[str, tuple[Path, bytes, int]] = field(default_factory=dict)
    """By a name without case, which some file systems ignore."""

    def array(self, where: tuple[str, ...], values: Values) -> str:
        if values.size > limits.TABLE_CELLS or values.nbytes >= limits.DATA_BYTES - 1000:
            most = f"{limits.TABLE_CELLS:,} entries or {limits.DATA_BYTES // 10**6} MB"
            raise TooLargeError(".".join(where), f"passes a data file's limit of {most}. Trim it.")
        np.save(file := io.BytesIO(), values, allow_pickle=False)
        name = ".".join(re.sub(r"\W+", "_", part)[:20] for part in where[1:][-3:])
        return self.file(Path(f"{self.study.stem[:40]}.{name}.npy"), file.getvalue())

    def file(self, wanted: Path, data: bytes, mode: int = 0o666) -> str:
        for number in count(1):
            name = wanted.name if number == 1 else f"{wanted.stem}.{number}{wanted.suffix}"
            path = self.study.with_name(name)
            if name.casefold() not in self.planned and not os.path.lexists(path):
                self.planned[name.casefold()] = path, data, mode & _mode(self.study)
            if self.planned.get(name.casefold(), ())[:2] == (path, data) or _read(path) == data:
                break
        return name

    def write_with(self, study: bytes) -> None:
        """All or nothing. The study comes last, so that it never names a file that is not there."""
        written = []
        try:
            for path, data, mode in self.planned.values():
                write_new(path, data, mode)
                written.append(path)
            write_whole(self.study, study)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise


def _with_copies(study: Study, beside: _Beside) -> Study:
    """Its data as files to be read again. Those that have changed since become constants."""
    data, constants = {}, dict(study.constants)
    for name, entry in study.data.items():
        if copy := _copy(entry, beside):
            data[name] = copy
        elif entry.warnings:
            raise InputError(
                f"data.{name}",
                f"{entry.file} has changed or gone since it was read, and without it a warning "
                "about it would be lost. Put it back, or load the study again.",
            )
        else:
            constants[name] = entry.value
    return study.model_copy(update={"data": data, "constants": constants})


def _copy(entry: Loaded, beside: _Beside) -> DataFile | None:
    """The file goes as it is, so that it is read as it was, with the same warnings."""
    if entry.source is None:
        return None
    given, source = entry.source
    for path in (beside.study.parent / given.file, source):
        if (data := _read(path)) is not None and _digest(data) == entry.sha256:
            if path is not source and not Path(given.file).is_absolute():
                return given
            return given.model_copy(update={"file": beside.file(path, data, _mode(path))})
    return None


def _as_written(study: Study, path: Path) -> str | None:
    """The text that it was read from, with its comments, if that still says the same."""

    def meaning(own: Study) -> str:
        return repr(keys_of(own, lambda _, values: f"{values.shape}{_digest(values.tobytes())}"))

    with suppress(InputError):
        keys: dict[str, Any] = parsed(study.text or "", path)
        if "format" in keys and meaning(Study(**keys)) == meaning(study):
            return study.text
    return None
