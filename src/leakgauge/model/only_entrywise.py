"""An array that allows only what treats each entry alike and on its own.

Trying a function on some patterns could miss a tie that few of them set off. A function that runs
on this cannot have one.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leakgauge.numerics import Values

_ENTRYWISE = (np.clip, np.round, np.nan_to_num, np.sinc, np.ones_like, np.zeros_like)


class OnlyEntrywise(NDArrayOperatorsMixin):
    def __init__(self, values: Values) -> None:
        self._values = values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **named: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            return NotImplemented
        return _applied(ufunc, args, {key: x for key, x in named.items() if key != "out"})

    def __array_function__(
        self, function: Callable[..., Any], _: object, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        if function is np.interp and args and args[0] is self:
            return OnlyEntrywise(np.interp(self._values, *args[1:], **named))
        if function in _ENTRYWISE or (function is np.where and len(args) == 3):
            return _applied(function, args, named)
        return NotImplemented

    def __array__(self, *_: object, **__: object) -> Values:
        raise TypeError("a plain array could be put to any use")

    def __bool__(self) -> bool:
        raise TypeError("a test of all entries at once")

    def astype(self, kind: type) -> "OnlyEntrywise":
        return OnlyEntrywise(self._values.astype(kind))


def _applied(function: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    def opened(value: Any) -> Any:
        if isinstance(value, OnlyEntrywise):
            return value._values
        if np.ndim(value):
            raise TypeError("an array of its own, which would give each entry another number")
        return value

    return OnlyEntrywise(
        function(*map(opened, args), **{key: opened(x) for key, x in named.items()})
    )
