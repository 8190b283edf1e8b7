"""A hash of what a study means, not of its comments or paths. Stored sweeps depend on it."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel

from leakgauge.analysis.contents import OpaqueError, contents
from leakgauge.model.any_of import AnyOf
from leakgauge.model.parts import DataFile, Loaded, Protocol, Reading, Variable
from leakgauge.model.study import Study
from leakgauge.model.table import Table
from leakgauge.model.values import Grid, Range, Rows


def fingerprint(identity: object, foreign: Callable[[Any], Any] = contents) -> str:
    """`foreign` describes the caller's own objects: functions and SciPy distributions."""
    text = json.dumps(identity, default=partial(_plain, foreign))
    return hashlib.sha256(text.encode()).hexdigest()


def fingerprint_if_any(identity: object) -> str | None:
    """None if a function holds what cannot be looked into."""
    try:
        return fingerprint(identity)
    except OpaqueError:
        return None


def _plain(foreign: Callable[[Any], Any], value: Any) -> Any:
    match value:
        case np.ndarray():
            return value.tolist()
        case Table():
            digest = hashlib.sha256(value.values.astype("<f8").tobytes()).hexdigest()
            return [digest, value.values.shape, value.rows, value.columns]
        case Loaded():
            return value.value
        case Grid():
            return [str(value.low), str(value.step), value.count, value.cells]
        case Range():
            return [str(value.low), str(value.high)]
        case AnyOf():
            return {"any": value.options}
        case Rows():
            return value.name
        case Study() | Variable() | Protocol() | Reading() | DataFile():
            return _stated(value)
    return foreign(value)


def _stated(part: BaseModel) -> dict[str, Any]:
    """Keys at their default are left out, so that new ones change nothing."""
    defaults = {name: field.default for name, field in type(part).model_fields.items()}
    skipped = ("text", "title", "format") if isinstance(part, Study) else ("shape",)
    return {
        k: v
        for k, v in part
        if k not in skipped and not (type(v) is type(defaults[k]) and v == defaults[k])
    }
