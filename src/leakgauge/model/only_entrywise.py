"""An array that allows only what treats each entry alike and on its own.

Trying a function on some patterns could miss a tie that few of them set off. A function that runs
on this cannot have one.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leakgauge.numerics import Values

_ENTRYWISE = (np.clip, np.round, np.nan_to_num, np.sinc, np.ones_like, np.zeros_like)


class MayTie(BaseException):
    """Not an `Exception`, which the function might catch and then go another way."""


class OnlyEntrywise(NDArrayOperatorsMixin):
    def __init__(self, values: Values) -> None:
        self._values = values

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a function that asks for the type goes the way that it does for an array."""
        return np.ndarray

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else MayTie

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise MayTie

    __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __float__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **named: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            raise MayTie
        return _applied(ufunc, args, {key: x for key, x in named.items() if key != "out"})

    def __array_function__(
        self, function: Callable[..., Any], _: object, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        if function is np.interp and args and args[0] is self:
            return OnlyEntrywise(np.interp(self._values, *args[1:], **named))
        if function in _ENTRYWISE or (function is np.where and len(args) == 3):
            return _applied(function, args, named)
        raise MayTie

    def astype(self, kind: type) -> "OnlyEntrywise":
        return OnlyEntrywise(self._values.astype(kind))


def _applied(function: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    def opened(value: Any) -> Any:
        if isinstance(value, OnlyEntrywise):
            return value._values
        if np.ndim(value):
            raise MayTie  # an array of its own would give each entry another number
        return value

    return OnlyEntrywise(
        function(*map(opened, args), **{key: opened(x) for key, x in named.items()})
    )


def by_entry(function: Callable[..., Any], values: Sequence[Values]) -> Values | None:
    """The function's result, if it gets there entry by entry."""
    try:
        result = function(*(OnlyEntrywise(x.reshape(len(x), -1).copy()) for x in values))
    except (MayTie, Exception):  # it did something else, which may be anything
        return None
    return result._values if isinstance(result, OnlyEntrywise) else None
