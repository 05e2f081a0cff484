"""One kernel that can act as either of two."""

import sys
from collections.abc import Callable
from typing import Any

from alluvion import _native
from alluvion.schedule import compile_function


def unify(func1: Callable[..., Any], func2: Callable[..., Any], loop_num: int) -> _native.Module:
    """Merges two kernels with the same parameters, sharing their common loops and operators.

    The result, `<func1>_<func2>_unified`, takes one more argument of type `int8[loop_num]`. It runs
    once for each element: `func1` where that is 0, and `func2` elsewhere.
    """
    caller = sys._getframe(1)
    first, second = (compile_function(function, caller)[0] for function in (func1, func2))
    return _native.unify(first, second, loop_num)
