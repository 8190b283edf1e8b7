"""`Study`: the keys of a study file, checked as a whole."""

import os
from collections.abc import Mapping
from typing import Any, Self

from leakgauge.errors import InputError, suggest
from leakgauge.model.checks import check_study
from leakgauge.model.outline import as_html, in_one_line, sections
from leakgauge.model.parts import Loaded, StudyKeys
from leakgauge.model.syntax import normalised
from leakgauge.model.table import as_constant


class Study(StudyKeys):
    """Some protocols, and the assumptions under which they are judged.

    The arguments are the keys of a study file. `functions` adds vectorised Python functions that
    expressions may call.
    """

    _array_files: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """The SHA-256 of each file from which `load` took a list."""

    def __init__(self, /, **given: Any) -> None:
        super().__init__(**given)
        check_study(self)

    def with_constants(self, constants: Mapping[str, Any]) -> Self:
        """A copy in which these constants have other values."""
        changed = dict(self.constants)
        for given, value in constants.items():
            name = normalised(given)
            if name not in changed:
                raise InputError(
                    name, f"is not among the study's [constants]. {suggest(name, changed)}"
                )
            try:
                changed[name] = as_constant(value)
            except InputError as error:
                raise InputError(f"constants.{name}", error.message) from None
        return self.model_copy(update={"constants": changed})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a study file that gives the same results, with large arrays and data beside it.

        If anything cannot be written, such as a function, the error names it and no file is made.
        """
        from leakgauge.files.saving import save_study

        save_study(self, path)

    @property
    def all_digests(self) -> dict[str, str]:
        """The SHA-256 of each file that was read with the study, by its name there."""
        read = (entry for entry in self.data.values() if isinstance(entry, Loaded))
        return {entry.file: entry.sha256 for entry in read} | self._array_files

    def __repr__(self) -> str:
        return in_one_line(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return as_html(sections(self), self.title)
