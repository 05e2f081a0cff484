"""Notices that a function's file is no longer what Python loaded.

Bytecode cannot tell alone, because it has nothing of a local variable's annotation. So the text of
each of the user's files is kept from the moment that it runs.
"""

import ast
import contextlib
import inspect
import linecache
import os
import sys
import time
import tokenize
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from alluvion._native import on_exec
from alluvion.errors import SourceChangedError

_STARTED = time.time()
# How the file names begin of text given to `eval`, of Python's library, and of ours.
_NOT_THE_USERS = ("<", os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
# By the address of a function's code, since two versions of it may compare equal. The weak
# reference removes the entry.
_loaded: dict[int, tuple[list[str], weakref.ref[CodeType]]] = {}


def essence(code: CodeType) -> tuple[Any, ...]:
    """What code does, without its line numbers."""
    inner = (essence(item) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.co_name, code.co_code, code.co_names, *inner


def functions_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for item in code.co_consts:
        if isinstance(item, CodeType):
            yield from functions_in(item)


def _keep(code: CodeType, lines: list[str]) -> None:
    address, loaded = id(code), _loaded
    loaded[address] = lines, weakref.ref(code, lambda _: loaded.pop(address, None))


def _keep_text(module: CodeType) -> None:
    """Runs before each `exec` and `eval` in the process, which fails if this does."""
    path = module.co_filename
    if path.startswith(_NOT_THE_USERS) or "-packages" + os.sep in path:
        return
    if id(module) in _loaded or not os.path.isfile(path):
        return
    unreadable = OSError, SyntaxError, UnicodeError, LookupError
    with contextlib.suppress(*unreadable), tokenize.open(path) as file:
        lines = file.readlines()
        for code in functions_in(module):
            _keep(code, lines)


def _watch() -> None:
    """Those files that are running already, and all that follow."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        _keep_text(frame.f_code)
        frame = frame.f_back
    on_exec(_keep_text)


def _definition(lines: list[str], code: CodeType) -> str | None:
    """The syntax tree of the statement at the code's first line, without comments and layout."""
    try:
        text = "".join(inspect.getblock(lines[code.co_firstlineno - 1 :]))
        return ast.dump(ast.parse("if 1:\n" * text[:1].isspace() + text))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return None


def was_edited(function: FunctionType) -> bool:
    """Whether the text that `linecache` has for the function is not the one that Python loaded."""
    code, path = function.__code__, function.__code__.co_filename
    if function.__globals__.get("__file__") != path:
        return False
    lines = linecache.getlines(path)
    loaded = _loaded[id(code)][0] if id(code) in _loaded else lines
    if loaded != lines and _definition(loaded, code) != _definition(lines, code):
        return True
    # An installed package's text is not kept, and cached bytecode may be stale. pytest rewrites the
    # code that it loads.
    if "@pytest_ar" in function.__globals__:
        return False
    if not os.path.isfile(path) or os.path.getmtime(path) < _STARTED:
        return False
    try:
        current = compile("".join(lines), path, "exec", dont_inherit=True)
    except SyntaxError:
        return id(code) not in _loaded
    return essence(code) not in map(essence, functions_in(current))


def changed_error(code: CodeType) -> SourceChangedError:
    problem = f"{code.co_filename} has changed since `{code.co_name}` was defined; import it again"
    return SourceChangedError(problem, "no-source", code.co_filename, code.co_firstlineno)


_watch()
