"""A function's annotations, with the values that they had when its `def` ran.

From 3.14 on, Python evaluates them when they are first asked for. By then the loop that defined a
kernel has moved on, and `A: int32[size]` would take the last size.
"""

import contextlib
import sys
from types import CellType, FunctionType, ModuleType
from typing import Any

from alluvion._native import on_annotated_def

# `annotationlib.Format.VALUE`.
_AS_VALUES = 1


def _is_ours(value: object) -> bool:
    if type(value) is ModuleType:
        home = value.__name__
    else:
        home = (value if type(value) is type else type(value)).__module__
    return str(home).partition(".")[0] == "alluvion"


def _remember(annotate: FunctionType) -> None:
    """Runs for every annotated `def`, so it evaluates only annotations that name something of ours.

    Others may be costly or not yet defined. Of those it keeps what their names stand for.
    """
    code, known = annotate.__code__, annotate.__globals__
    names = {name: known[name] for name in code.co_names if name in known}
    for name, cell in zip(code.co_freevars, annotate.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable is not assigned yet.
            names[name] = cell.cell_contents
    vars(annotate)["names_at_definition"] = names
    if any(map(_is_ours, names.values())):
        with contextlib.suppress(Exception):
            vars(annotate)["values_at_definition"] = annotate(_AS_VALUES)


def _evaluate(annotate: FunctionType, names: dict[str, Any]) -> dict[str, Any]:
    code = annotate.__code__
    cells = tuple(
        CellType(names[name]) if name in names else cell
        for name, cell in zip(code.co_freevars, annotate.__closure__ or (), strict=True)
    )
    return dict(FunctionType(code, annotate.__globals__ | names, closure=cells)(_AS_VALUES))


def annotations_of(function: FunctionType) -> dict[str, Any]:
    """Empty if they cannot be evaluated, for the front end to say why on the user's line."""
    annotate: Any = getattr(function, "__annotate__", None)
    remembered = vars(annotate) if isinstance(annotate, FunctionType) else {}
    try:
        if "values_at_definition" not in remembered and "names_at_definition" in remembered:
            names = remembered["names_at_definition"]
            remembered["values_at_definition"] = _evaluate(annotate, names)
        return remembered.get("values_at_definition") or function.__annotations__
    except Exception:
        return {}


if sys.version_info >= (3, 14):
    on_annotated_def(_remember)
