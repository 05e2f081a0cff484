"""The table of operators, and how the arguments in an operator's schema reach its handler."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

import torch

from alluvion.errors import CompileError

aten = torch.ops.aten
Function = TypeVar("Function", bound=Callable[..., Any])


class Handler(NamedTuple):
    write: Callable[..., Any]
    """Takes an `Operation`, then arguments by their schema's names, but `x` for the operand."""
    reads: Collection[str]
    ignores: Collection[str]
    """Arguments that change no value: they serve gradients or the layout in memory, or they only
    set the result's shape or dtype, which tracing gives."""


HANDLERS: dict[Any, Handler] = {}


def handles(*overloads: Any, ignores: str = "") -> Callable[[Function], Function]:
    def register(write: Function) -> Function:
        handler = Handler(write, list(inspect.signature(write).parameters), ignores.split())
        HANDLERS.update(dict.fromkeys(overloads, handler))
        return write

    return register


def unsupported(what: str) -> CompileError:
    return CompileError(f"{what} is not supported", "unsupported-operator")


def arguments_of(node: torch.fx.Node) -> dict[str, Any]:
    """Those that the handler reads. One that it does not know must have its default value."""
    handler, schema = HANDLERS[node.target], node.target._schema.arguments
    given = {each.name: value for each, value in zip(schema, node.args, strict=False)} | node.kwargs
    arguments = {}
    for each in schema:
        value = given.get(each.name, each.default_value)
        name = "x" if each.name in ("self", "input") else each.name
        if name in handler.reads:
            arguments[name] = value
        elif name not in handler.ignores:
            if not each.has_default_value() or value != each.default_value:
                raise unsupported(f"`{each.name}={value}`")
    return arguments
