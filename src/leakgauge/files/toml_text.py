"""A study's keys, laid out as a person would. tomli-w alone gives every number a line."""

from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

_WIDTH = 100
_INDENT = "    "
_HEADED = ("variables", "hoaxes", "protocols")
"""Each of their entries gets a heading."""
_DOTTED = ("variables", "choices", "outputs", "assumed")
"""In a protocol, each of their entries gets a line."""


def toml_text(keys: Mapping[str, Any]) -> str:
    tables = {key: own for key, own in keys.items() if isinstance(own, dict)}
    blocks = [[*_entries({key: own for key, own in keys.items() if key not in tables})]]
    for key, table in tables.items():
        if key in _HEADED:
            dotted = _DOTTED if key == "protocols" else ()
            blocks += [[f"[{key}.{_key(n)}]", *_entries(own, dotted)] for n, own in table.items()]
        else:
            blocks.append([f"[{key}]", *_entries(table)])
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _entries(table: Mapping[str, Any], dotted: tuple[str, ...] = (), of: str = "") -> Iterator[str]:
    for name, value in table.items():
        key = of + _key(name)
        line = f"{key} = {_inline(value)}"
        if isinstance(value, dict) and (name in dotted or len(line) > _WIDTH):
            yield from _entries(value, of=f"{key}.")
        elif isinstance(value, list) and len(line) > _WIDTH:
            yield from (f"{key} = [", *_wrapped(value), "]")
        else:
            yield line


def _wrapped(values: list[Any]) -> Iterator[str]:
    """A matrix's rows get a line each."""
    line = ""
    for value in values:
        text = _inline(value) + ","
        if line and (isinstance(value, list | dict) or len(f"{line} {text}") > _WIDTH):
            yield line
            line = ""
        line += (" " if line else _INDENT) + text
    yield line


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_inline(x)}" for k, x in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float) and abs(value) < 1e15 and str(value) == f"{int(value)}.0":
        value = int(value)
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")
