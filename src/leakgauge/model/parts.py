"""A study file's tables, with the same words, each key checked on its own."""

import keyword
import math
import numbers
import os
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown, suggest
from leakgauge.model.any_of import as_change
from leakgauge.model.syntax import normalised
from leakgauge.model.table import Constant, as_constant, as_list, is_list, is_number
from leakgauge.model.values import AnyValues, Grid, Range, Rows, as_values
from leakgauge.model.variable_law import as_variable_law

FORMAT = 1
VERDICT = "accept"
SCOPES = ("class", "item", "measurement")
"""From the widest to the narrowest."""
Scope = Literal["class", "item", "measurement"]


def as_counts(given: Any, most: int = limits.MEASUREMENTS) -> tuple[int, ...]:
    given = as_list(given[: limits.SWEEP_POINTS + 1] if isinstance(given, range) else given)
    counts = list(given[: limits.SWEEP_POINTS + 1]) if is_list(given) else [given]
    if len(counts) > limits.SWEEP_POINTS:
        raise TooLargeError("", f"lists more than {limits.SWEEP_POINTS:,} counts. List fewer.")
    for count in counts or ["an empty list"]:
        whole = isinstance(count, numbers.Real) and not isinstance(count, bool) and count % 1 == 0
        if not (whole and 1 <= count <= most):
            raise InputError("", f"is {shown(count)}. Write whole numbers from 1 to {most:,}.")
    return tuple(dict.fromkeys(int(count) for count in counts))


def _as_size(given: Any) -> int | None:
    if given is None:
        return None
    if not is_number(given) or isinstance(given, bool) or not (given >= 1 and given % 1 == 0):
        advice = "Write a whole number from 1; for an image, rows times columns, with a 'shape'."
        raise InputError("", f"is {shown(given)}. {advice}")
    if given > limits.ENTRIES:
        raise TooLargeError(
            "", f"is {shown(given)}, and the limit is {limits.ENTRIES:,}. Use fewer entries."
        )
    return int(given)


def _as_shape(given: Any) -> tuple[int, ...] | None:
    if is_list(sides := as_list(given)) and len(sides) == 2 and all(map(is_number, sides)):
        with suppress(InputError):
            return tuple(_as_size(side) or 0 for side in sides)
    if given is None:
        return None
    raise InputError("", f"is {shown(given)}. Write [rows, columns], such as [20, 20].")


def _as_names(given: Any) -> Any:
    """Keys that expressions can refer to."""
    if not isinstance(given, Mapping):
        return given
    named: dict[str, Any] = {}
    for key, value in given.items():
        name = normalised(str(key))
        if not name.isidentifier() or keyword.iskeyword(name):
            reason = "a reserved word" if name.isidentifier() else "not a name"
            raise InputError(
                str(key), f"is {reason}. Rename it with letters, digits and _, a letter first."
            )
        if name in named:
            raise InputError(str(key), "is used twice. Rename one of them.")
        named[name] = value
    return named


def _as_text(given: Any) -> str:
    if isinstance(given, str):
        return given
    if is_number(given):
        return repr(float(given))
    raise InputError("", f"is {shown(given)}. Write an expression, in quotes.")


def _as_texts(given: Any) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else as_list(given)
    if isinstance(texts, list) and texts and all(isinstance(text, str) for text in texts):
        return tuple(texts)
    raise InputError("", f"is {shown(given)}. Write a name in quotes, or a list of names.")


def _as_revealed(given: Any) -> tuple[str, ...] | None:
    names = as_list(given)
    is_empty = not (len(names) if isinstance(names, Sized) else names)
    return None if given is None else () if is_empty else _as_texts(names)


def _as_settings(given: Any) -> AnyValues:
    if is_list(given := as_list(given)) and not len(given):
        raise InputError("", "is empty. List the settings that the inspector may pick from.")
    if isinstance(values := as_values(given), Range):
        raise InputError("", "is a continuous range. Add a 'step', or list the settings.")
    if not isinstance(values, Rows):
        check_settings(values.count if isinstance(values, Grid) else len(values), "")
    return values


def check_settings(count: int, where: str) -> None:
    if count > limits.SETTINGS:
        raise TooLargeError(
            where,
            f"gives {count:,} settings, and the limit is {limits.SETTINGS:,}. List fewer: "
            "settings that are closer than the noise add little.",
        )


def _as_repeats(given: Any) -> int:
    if not is_number(given):
        raise InputError("", f"is {shown(given)}. Write how often it is measured in each round.")
    return as_counts(given)[0]


def _as_format(given: Any) -> int:
    if type(given) is int and given >= FORMAT:
        if given == FORMAT:
            return given
        raise InputError("", f"is {given}, and this version reads {FORMAT}. Upgrade leakgauge.")
    raise InputError("", f"is {shown(given)}. Write format = {FORMAT}.")


def _optional(description: str, **rules: Any) -> Any:
    return Field(None, description=description, **rules)


def _schema(*types: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


_T = TypeVar("_T")
_Named = Annotated[dict[str, _T], BeforeValidator(_as_names)]
_COUNTS = _schema("integer", "array", minimum=1, items={"type": "integer", "minimum": 1})
_TEXTS = _schema("string", "array", items={"type": "string"})
_GRID = {key: {"type": "number"} for key in ("from", "to", "step", "cells")}
_NAMES = {key: {"type": "string"} for key in ("rows", "file")}
_VALUES = _schema("array", "object", properties=_GRID | _NAMES, additionalProperties=False)
_Values = Annotated[Any, PlainValidator(as_values), _VALUES]
_Settings = Annotated[Any, PlainValidator(_as_settings), _VALUES]
_Repeats = Annotated[int, PlainValidator(_as_repeats), _schema("integer", minimum=1)]
_Measurements = Annotated[Any, PlainValidator(as_counts), _COUNTS]
_Items = Annotated[Any, PlainValidator(lambda n: as_counts(n, limits.ITEMS)), _COUNTS]
_Size = Annotated[Any, PlainValidator(_as_size), _schema("integer", minimum=1)]
_Shape = Annotated[Any, PlainValidator(_as_shape), _schema("array", items={"type": "integer"})]
_Revealed = Annotated[Any, PlainValidator(_as_revealed), _TEXTS]
_Path = Annotated[str, BeforeValidator(lambda p: str(p) if isinstance(p, os.PathLike) else p)]
_Text = Annotated[str, PlainValidator(_as_text), _schema("string", "number")]
_Texts = Annotated[tuple[str, ...], PlainValidator(_as_texts), _TEXTS]
_LAW = _schema("string", "number", "boolean", "array", "object")
_Law = Annotated[Any, PlainValidator(as_variable_law), _LAW]
_Change = Annotated[Any, PlainValidator(as_change), _LAW]
_Constant = Annotated[
    Any, PlainValidator(as_constant), _schema("number", "boolean", "array", "object")
]


class _Part(BaseModel):
    """Frozen and strict, and its errors name the key and the fix."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=False)

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise self._explain(error) from None

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        """For help(): pydantic's own signature would spell out every validator."""
        keys = []
        for key, field in cls.model_fields.items():
            default = Parameter.empty if field.is_required() else field.default
            keys.append(Parameter(key, Parameter.KEYWORD_ONLY, default=default))
        cls.__signature__ = Signature(keys)

    @classmethod
    def _explain(cls, error: ValidationError) -> InputError:
        # A misspelt key also leaves one missing, and a newer format explains any other fault.
        fault = min(
            error.errors(), key=lambda e: (e["loc"] != ("format",), e["type"] != "extra_forbidden")
        )
        path = [str(part) or '""' for part in fault["loc"]]
        if isinstance(inner := fault.get("ctx", {}).get("error"), InputError):
            return type(inner)(".".join(filter(None, [*path, inner.where])), inner.message)
        if fault["type"] == "extra_forbidden":
            known = (key for key in cls.model_fields if key not in ("functions", "text"))
            message = f"is not a known key. {suggest(path[-1], known)}"
        elif fault["type"] == "missing":
            message = f"is missing. Add it: {cls.model_fields[path[-1]].description}."
        elif fault["type"] in ("dict_type", "model_type"):
            message = f"is {shown(fault['input'])}, and must be a table of named entries."
        else:
            message = f"is {shown(fault['input'])}. {fault['msg']}."
        return InputError(".".join(path), message)

    def __eq__(self, other: object) -> bool:
        return self is other  # fields may be arrays, which have no single truth value

    def __hash__(self) -> int:
        return id(self)


class Variable(_Part):
    """A property of the items, or a protocol's own key, mask or nuisance."""

    values: _Values = Field(
        description="a list, { from, to }, { from, to, step }, { from, to, cells } or { rows }"
    )
    truth: _Law = Field(description='the true distribution, such as "normal(40, 7)"')
    prior: _Law | None = _optional("the inspector's belief; default: the truth")
    scope: Scope = Field("item", description="when it is drawn")
    assumed_scope: Scope | None = _optional("the scope that the inspector assumes")
    size: _Size = _optional("makes it a vector of so many entries, each of which takes the values")
    shape: _Shape = _optional("[rows, columns], to plot the entries as an image")

    def model_post_init(self, _: Any) -> None:
        if self.shape and (cells := math.prod(self.shape)) != self.size:
            now = "is missing" if self.size is None else f"is {self.size:,}"
            raise InputError(
                "shape", f"has {cells:,} entries, and size {now}. Write size = {cells}."
            )


class Reading(_Part):
    """An output that is taken once for its scope, and then reused."""

    value: _Text = Field(description='its distribution or formula, such as "poisson(20 * x)"')
    scope: Scope | None = _optional("how often it is taken")


def _as_output(given: Any) -> str | Reading:
    if isinstance(given, Mapping):
        given = Reading(**{str(key): value for key, value in given.items()})
    if isinstance(given, Reading):
        return given if given.scope else given.value
    return _as_text(given)


_Output = Annotated[Any, PlainValidator(_as_output, str | float | Reading)]


class Protocol(_Part):
    """What is measured, how often, and what the inspector sees of it."""

    measurements: _Measurements = Field((1,), description="measurements of each item")
    items: _Items = Field((1,), description="items measured")
    variables: _Named[Variable] = Field(
        {}, description="the protocol's own keys, masks and nuisance variables"
    )
    outputs: _Named[_Output] = Field({}, description="what each measurement produces")
    reveal: _Revealed = _optional("what the inspector sees; default: every output")
    assumed: _Named[_Text] = Field({}, description="the inspector's wrong versions of outputs")
    accept: _Text | None = _optional("a condition on the revealed names' means")
    choices: _Named[_Settings] = Field(
        {}, description="settings that the inspector picks before each measurement"
    )
    combine: dict[str, _Repeats] | None = _optional(
        "in place of outputs: other protocols, and how often each is measured in a round"
    )

    @property
    def formulas(self) -> dict[str, str]:
        """Each output's distribution or formula."""
        return {name: x if isinstance(x, str) else x.value for name, x in self.outputs.items()}

    @property
    def scopes(self) -> dict[str, Scope]:
        """Those that are stated for outputs."""
        readings = ((name, x) for name, x in self.outputs.items() if isinstance(x, Reading))
        return {name: reading.scope for name, reading in readings if reading.scope}

    @property
    def revealed(self) -> tuple[str, ...]:
        names = self.outputs if self.reveal is None else self.reveal
        return tuple(dict.fromkeys(map(normalised, names)))


class DataFile(_Part):
    """A constant that is read from a file."""

    file: _Path = Field(description="the file's path, relative to the study")
    column: str | int | None = _optional("one column, by name or number from 1")
    sheet: str | None = _optional("a sheet of a workbook")
    index: int | None = _optional("one of several spectra, from 0", ge=0)
    header: bool | None = _optional("whether the table's first row names its columns", strict=True)
    skip: int | None = _optional("the number of rows above the table", ge=0, strict=True)
    separator: str | None = _optional('between cells: one character, "tab", "space" or "none"')
    decimal: Literal[".", ","] | None = _optional("the decimal mark")


@dataclass(frozen=True)
class Loaded:
    """A data file's contents, what identifies it in a report, and any doubts of its reading."""

    file: str
    sha256: str
    value: Constant
    warnings: tuple[str, ...] = ()
    source: tuple[DataFile, Path] | None = None
    """How it was asked for, and where it was found."""


def _as_data(given: Any) -> DataFile | Loaded:
    if isinstance(given, DataFile | Loaded):
        return given
    return DataFile(**given) if isinstance(given, dict) else DataFile(file=given)


_Data = Annotated[Any, PlainValidator(_as_data, str | DataFile)]


class StudyKeys(_Part):
    """What a `Study` holds, before its keys are checked against each other."""

    format: Annotated[int, PlainValidator(_as_format), WithJsonSchema({"const": FORMAT})] = FORMAT
    title: str = Field("", description="text for tables and reports")
    unit: Literal["bits", "nats"] = "bits"
    utility: _Text | None = _optional("an expression over the secrets' totals")
    constants: _Named[_Constant] = Field({}, description="numbers, vectors, matrices and tables")
    data: _Named[_Data] = Field({}, description="constants that are read from files")
    variables: _Named[Variable] = Field(description="[variables.NAME] with its values and truth")
    secrets: dict[str, _Texts] = Field({}, description="what to protect; default: each variable")
    hoaxes: dict[str, _Named[_Change]] = Field(
        {}, description="cheats, as VARIABLE = truth, CONSTANT = value, or NAME = { any = [...] }"
    )
    protocols: dict[str, Protocol] = Field(description="[protocols.NAME] with its outputs")
    functions: SkipJsonSchema[_Named[Callable[..., Any]]] = {}
    text: SkipJsonSchema[str | None] = Field(default=None, repr=False)

    @classmethod
    def _explain(cls, error: ValidationError) -> InputError:
        fault = super()._explain(error)
        table, _, key = fault.where.rpartition(".")
        if table and key in ("title", "unit", "utility"):  # TOML files a key under the last heading
            advice = f"If it is the study's {key}, move it above the first [heading]."
            return InputError(fault.where, f"{fault.message} {advice}")
        return fault

    @property
    def all_constants(self) -> dict[str, Constant]:
        """The constants, and the data files that have been read."""
        read = {name: entry.value for name, entry in self.data.items() if isinstance(entry, Loaded)}
        return self.constants | read

    @property
    def all_secrets(self) -> dict[str, tuple[str, ...]]:
        return self.secrets or {
            name: (name,)
            for name, variable in self.variables.items()
            if "measurement" not in (variable.scope, variable.assumed_scope)
        }
