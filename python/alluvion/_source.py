"""Finds and parses the source of a kernel."""

import __future__

import ast
import hashlib
import inspect
import io
import linecache
import textwrap
from types import FunctionType
from typing import Any

from alluvion._edits import changed_error, was_edited
from alluvion.errors import CompileError


def parse_function(function: FunctionType) -> tuple[ast.FunctionDef, str, int, str, int]:
    """The `def`, its file, first line and text, and how many lines were put before that text."""
    code = function.__code__
    if code.co_name == "<lambda>" or code.co_flags & (
        inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    ):
        raise TypeError("a kernel needs a plain `def`, not a `lambda` or an `async def`")
    try:
        lines, first_line = inspect.getsourcelines(code)
    except OSError as error:
        raise OSError(
            f"the source of `{code.co_name}` cannot be read; define it in a file or a notebook "
            "cell, or pass its text to `customize`"
        ) from error
    text = "".join(lines)
    # Parsing under an `if` keeps the columns, which dedenting would not.
    indented = text[0] in " \t"
    if was_edited(function):
        raise changed_error(code)
    node = ast.parse("if 1:\n" * indented + text).body[0]
    if isinstance(node, ast.If):
        node = node.body[0]
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        raise changed_error(code)
    return node, code.co_filename, first_line, text, int(indented)


def source_and_free_names(node: ast.expr) -> tuple[str, list[str]]:
    """An expression's text, and the names in it that it does not bind itself."""
    nodes = list(ast.walk(node))
    names = [name for name in nodes if isinstance(name, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {argument.arg for argument in nodes if isinstance(argument, ast.arg)}
    return ast.unparse(node), sorted({name.id for name in names} - bound)


def define_from_text(text: str, names: dict[str, Any]) -> FunctionType:
    """Runs Python source among `names`, and gives the last function that it defines."""
    text = textwrap.dedent(io.StringIO(text.lstrip("\ufeff"), newline=None).read() + "\n")
    path = f"<kernel {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
    linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
    try:
        code = compile(text, path, "exec", flags=__future__.annotations.compiler_flag)
    except (RecursionError, MemoryError) as error:
        raise CompileError("the source nests too deeply for Python", "too-deep") from error
    except SyntaxError as error:
        message = error.msg + f", on line {error.lineno}:\n{error.text or ''}" * bool(error.lineno)
        raise CompileError(message, "syntax", path, error.lineno) from error
    exec(code, names)
    defined = [
        value
        for value in names.values()
        if isinstance(value, FunctionType) and value.__code__.co_filename == path
    ]
    if not defined:
        raise CompileError("the source defines no function", "no-source")
    return max(defined, key=lambda function: function.__code__.co_firstlineno)
