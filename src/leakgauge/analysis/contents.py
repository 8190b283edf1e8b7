"""A hash of all that a Python object can reach: its state, its code and the names it reads."""

import builtins
import copyreg
import dis
import sys
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from importlib.util import resolve_name
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import scipy.special

_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "leakgauge")
_READS_OUTSIDE = {
    *("open", "input", "stdin", "argv", "environ", "getenv", "eval", "exec", "globals", "modules"),
    *("__import__", "import_module", "load", "loadtxt", "genfromtxt", "fromfile", "memmap"),
    *("loadmat", "load_npz", "fromregex", "imread", "mmread", "urlopen", "subprocess", "sqlite3"),
    *("read", "readline", "readlines", "now", "today"),
}
_HEAP_TYPE = 1 << 9
_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes)
_BOOKKEEPING = (
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__dataclass_fields__", "__orig_bases__", "_abc_impl"),
)


class OpaqueError(Exception):
    """Its text says what cannot be fingerprinted."""


def in_library(module: str | None) -> bool:
    """Whether a module's code is taken to stay the same, so that names can stand for it."""
    top = str(module).partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or sys.base_prefix
    is_standard = top in sys.stdlib_module_names and file.startswith(sys.base_prefix)
    return is_standard or top in _LIBRARIES


def library_name(value: Any) -> str | None:
    """The name under which a library holds this very module, class or function."""
    if isinstance(value, ModuleType):
        name = value.__name__
        return name if in_library(name) and sys.modules.get(name) is value else None
    if isinstance(value, np.ufunc):
        homes = (m for m in (np, scipy.special) if vars(m).get(value.__name__) is value)
        return next((f"{home.__name__}.{value.__name__}" for home in homes), None)
    if not callable(value) or not in_library(module := getattr(value, "__module__", None)):
        return None
    found, name = sys.modules.get(str(module)), getattr(value, "__qualname__", "")
    for part in name.split("."):
        found = getattr(found, part, None)
    # Such types cannot be changed, and not all have a public name.
    is_built_in = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
    return f"{module}.{name}" if found is value or is_built_in else None


def outer_names(function: FunctionType, code: CodeType) -> Iterator[tuple[str, Any]]:
    """The globals that a function's code reads, and the modules that it imports."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        name = step.argval
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield name, function.__globals__.get(name, getattr(builtins, name, None))
        elif step.opname == "IMPORT_NAME":
            dots, package = "." * steps[place - 2].argval, function.__globals__.get("__package__")
            full = resolve_name(dots + name, package)
            yield name, __import__(full, fromlist=steps[place - 1].argval or ())
        elif isinstance(name, CodeType):
            yield from outer_names(function, name)


def contents(value: Any) -> str:
    walk = _Walk()
    try:
        found = [walk.hashed(value)]
        while attributes := walk.unread_attributes():
            found += map(walk.hashed, attributes)
    except OpaqueError:
        raise
    except Exception as error:  # objects describe themselves with their own code
        raise OpaqueError(f"an object whose state cannot be read ({error})") from None
    return walk.hashed(found)


class _Walk:
    """Like pickling, but functions and classes go by value, and shared parts like copies."""

    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}
        self.depth = 0
        self.words: set[str] = set()
        """Every name and text met, since any may be used to look into a module."""
        self.modules: list[tuple[ModuleType, set[str]]] = []

    def unread_attributes(self) -> list[tuple[str, str, Any]]:
        found = []
        for module, read in self.modules:
            whole = not self.words.isdisjoint(("vars", "dir", "__dict__"))
            public = {name for name in vars(module) if whole and not name.startswith("__")}
            names = (self.words | public | {"__getattr__"}) & vars(module).keys() - read
            found += [(module.__name__, name, vars(module)[name]) for name in sorted(names)]
            read |= names
        return found

    def hashed(self, value: Any) -> str:
        if type(value) in _SCALARS:
            if isinstance(value, str):
                self.words.update(value.split("."))
            return repr(value)
        if id(value) not in self.seen:
            # The value is held, so that its id stays its own.
            self.seen[id(value)] = value, f"cycle {self.depth}"
            self.depth += 1
            parts = [type(value).__name__, *map(self.hashed, self._parts(value))]
            self.depth -= 1
            self.seen[id(value)] = value, sha256(repr(parts).encode()).hexdigest()
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple):
            return value
        if kind in (set, frozenset):
            return sorted(map(self.hashed, sorted(value, key=repr)))
        if kind in (dict, MappingProxyType):
            return value.items()
        if kind is np.ndarray:
            data = value.tolist() if value.dtype.hasobject else sha256(value.tobytes()).digest()
            return str(value.dtype), value.shape, data
        if name := library_name(value):
            _check_names(name.split("."))
            return [name]
        match value:
            case ModuleType():
                self.modules.append((value, set()))
                return [value.__name__]
            case CodeType():
                sizes = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
                names = value.co_names, value.co_varnames, value.co_freevars
                return value.co_code, value.co_exceptiontable, value.co_consts, names, sizes
            case FunctionType():
                return self._function(value)
            case MethodType():
                return value.__func__, value.__self__
            case type():
                own = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
                return value.__name__, type(value), value.__bases__, own
            case property():
                return value.fget, value.fset
            case cached_property():
                return [value.func]
            case np.vectorize():
                return value.pyfunc, value.otypes, value.excluded, value.signature
            case staticmethod() | classmethod():
                return [value.__func__]
            case scipy.interpolate.UnivariateSpline() if library_name(kind):
                return value.get_knots(), value.get_coeffs(), value.ext  # the rest is scratch space
        return self._state(value)

    def _function(self, function: FunctionType) -> Any:
        code, read = function.__code__, []
        if not in_library(function.__globals__.get("__name__")):
            _check_names(_names_in(code))
            read = list(outer_names(function, code))
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return code, function.__defaults__, function.__kwdefaults__, vars(function), cells, read

    def _state(self, value: Any) -> Any:
        if type(value).__name__ == "_lru_cache_wrapper":
            return [value.__wrapped__]
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):  # pickle would store only its name
            if callable(value) or not in_library(type(value).__module__):
                raise OpaqueError(f"{recipe}, whose code cannot be read")
            return type(value), recipe
        maker, arguments, state, entries, pairs = (*recipe, None, None, None)[:5]
        if any(c.__module__.startswith("scipy.stats") for c in type(value).__mro__):
            # These change with use, and change no result.
            kept = (state or {}).items()
            state = {k: v for k, v in kept if not k.endswith(("_cache", "_random_state"))}
        elif not library_name(type(value)):  # the caller's class may leave things out of a pickle
            state = state, object.__getstate__(value)
        return type(value), maker, arguments, state, list(entries or ()), list(pairs or ())


def _names_in(code: CodeType) -> list[str]:
    inner = (c for c in code.co_consts if isinstance(c, CodeType))
    return [*code.co_names, *(name for c in inner for name in _names_in(c))]


def _check_names(names: list[str]) -> None:
    for name in (n for n in names if n in _READS_OUTSIDE or n.startswith("read_")):
        raise OpaqueError(f"a function that uses '{name}', and so may read anything")
