"""A function's annotations, with the values that they had when its `def` ran.

From 3.14 on, Python evaluates them when they are first asked for. By then the loop that defined a
kernel has moved on, and `A: int32[size]` would take the last size.
"""

import ast
import contextlib
import linecache
import sys
from collections.abc import Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

from alluvion._native import on_annotated_def
from alluvion.errors import CompileError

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


def _names_in(annotation: ast.AST) -> Iterator[str]:
    for node in ast.walk(annotation):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError, ValueError):
                yield from _names_in(ast.parse(node.value.strip(), mode="eval"))


def _assigned_in(statement: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope."""
    if isinstance(statement, ast.Name) and isinstance(statement.ctx, ast.Store):
        yield statement.id
    elif not isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.comprehension):
        for child in ast.iter_child_nodes(statement):
            yield from _assigned_in(child)


def _loop_around(
    node: ast.AST, line: int, loop: ast.AST | None = None
) -> tuple[ast.FunctionDef, ast.AST | None] | None:
    """The `def` that starts at a line, and the outermost loop around it in its own scope."""
    if isinstance(node, ast.FunctionDef):
        if (node.decorator_list[0] if node.decorator_list else node).lineno == line:
            return node, loop
        loop = None
    elif isinstance(node, ast.For | ast.While):
        loop = loop or node
    found = (_loop_around(child, line, loop) for child in ast.iter_child_nodes(node))
    return next(filter(None, found), None)


def refuse_lost_values(function: FunctionType) -> None:
    """For a function whose `def` has run again since.

    No Python evaluates a local variable's annotation or one in quotes, so nothing has kept what
    their names stood for.
    """
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return  # A notebook's cell may not be plain Python.
    definition, loop = _loop_around(tree, code.co_firstlineno) or (None, None)
    if definition is None or loop is None:
        return
    evaluated = {
        name for name, value in annotations_of(function).items() if not isinstance(value, str)
    }
    unevaluated: list[ast.expr | None] = [] if "return" in evaluated else [definition.returns]
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg) and node.arg not in evaluated:
            unevaluated.append(node.annotation)
    unevaluated += [
        node.annotation for node in ast.walk(definition) if isinstance(node, ast.AnnAssign)
    ]
    changing = set(_assigned_in(loop)) - {*code.co_varnames, *code.co_cellvars}
    for annotation in unevaluated:
        if annotation and (lost := sorted(changing.intersection(_names_in(annotation)))):
            text = linecache.getline(code.co_filename, annotation.lineno).strip()
            raise CompileError(
                f"the loop that defined `{code.co_name}` has since set `{lost[0]}` again, and "
                f"Python kept no value for the annotation on line {annotation.lineno}:\n  {text}\n"
                "customize each kernel inside the loop",
                "no-source",
                code.co_filename,
                annotation.lineno,
            )


if sys.version_info >= (3, 14):
    on_annotated_def(_remember)
