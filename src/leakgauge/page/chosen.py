"""The study without the protocols that were not asked for."""

import re
import tomllib
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from leakgauge.model.study import Study

_HEADER = re.compile(r"^(?:[ \t]*#.*\n)*[ \t]*\[.*\n?", re.M)
"""With the comments just above it, which are about it."""


def with_only(study: Study, protocols: Collection[str]) -> Study:
    """These and the parts that they combine. Its text is empty if the rest cannot be cut out."""
    kept = list(protocols)
    for name in kept:
        kept += [part for part in study.protocols[name].combine or () if part not in kept]
    if not (excluded := study.protocols.keys() - kept):
        return study
    own = {name: protocol for name, protocol in study.protocols.items() if name in kept}
    return study.model_copy(update={"protocols": own, "text": _cut(study.text or "", excluded)})


def _cut(text: str, excluded: Collection[str]) -> str:
    """Whole tables go. Reading the result shows whether that took them all, and nothing else."""
    starts = [found.start() for found in _HEADER.finditer(text) if _parsed(found[0])]
    tables = (text[start:end] for start, end in pairwise([0, *starts, len(text)]))
    cut = "".join(table for table in tables if not _is_of(table, excluded))
    whole = _parsed(text)
    kept = {name: x for name, x in whole.get("protocols", {}).items() if name not in excluded}
    return cut if _parsed(cut) == whole | {"protocols": kept} else ""


def _is_of(table: str, excluded: Collection[str]) -> bool:
    names = _parsed(table).get("protocols", {})
    return bool(names) and all(name in excluded for name in names)


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError:
        return {}
