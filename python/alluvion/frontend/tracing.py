"""Gets a model's graph of ATen operators from `torch.export`, and finds places in the model."""

import re
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_map

from alluvion.errors import CompileError

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n +(.*)')
# PyTorch can write these with simpler operators, but does not unless it is asked.
_REDUCED = ["upsample_nearest1d", "upsample_nearest2d", "upsample_bilinear2d", "upsample_bicubic2d"]
Frame = tuple[str, int, str]


def examples_of(example_inputs: Any) -> tuple[Any, ...]:
    """Copies, because tracing takes one tensor that is passed twice for a single input."""

    def copied(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.copy())
        if isinstance(value, torch.Tensor):
            return value.detach().clone(memory_format=torch.contiguous_format)
        return value

    if isinstance(example_inputs, torch.Tensor | np.ndarray):
        example_inputs = [example_inputs]
    if not isinstance(example_inputs, list | tuple):
        kind = type(example_inputs).__name__
        raise TypeError(f"`example_inputs` must be a list of `forward`'s arguments, not a {kind}")
    return tuple(tree_map(copied, list(example_inputs)))


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def trace(
    model: torch.nn.Module, examples: tuple[Any, ...], kept: Collection[Any]
) -> torch.export.ExportedProgram:
    """The model at inference, in core ATen operators and those that are to be `kept` whole."""
    try:
        with evaluating(model), warnings.catch_warnings():
            # PyTorch warns of its own use of what it has deprecated.
            warnings.simplefilter("ignore", FutureWarning)
            table = torch.export.default_decompositions()
            table.update(get_decompositions([getattr(torch.ops.aten, name) for name in _REDUCED]))
            for operator in filter(table.__contains__, kept):
                table.pop(operator)
            return torch.export.export(model, examples, strict=False).run_decompositions(table)
    except Exception as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [(frame.filename, frame.lineno or 0, frame.line or "") for frame in stack]
        cause = str(error).strip().partition("\n")[0]
        if "data-dependent" in cause:
            cause = "what it does depends on the values in a tensor; use `torch.where` for an `if`"
        message = f"PyTorch cannot trace `{type(model).__name__}`: {cause}"
        raise _located(message, "untraceable", frames) from error


def modules_of(node: torch.fx.Node) -> list[tuple[str, str]]:
    """The path and class of each submodule that was running, innermost first."""
    stack = reversed(node.meta.get("nn_module_stack", {}).values())
    return [(path, str(kind).rpartition(".")[2]) for path, kind in stack]


def error_at(node: torch.fx.Node, problem: str, code: str) -> CompileError:
    """An error that names the operator as the user called it, its submodule and its line."""
    called = node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
    operator = f"`{called}` ({node.target})" if called else f"`{node.target}`"
    path, kind = next(iter(modules_of(node)), ("", ""))
    place = f" in `{path}` ({kind})" if path else f" in `{kind}.forward`" * bool(kind)
    found = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [(file, int(line), text) for file, line, text in found]
    return _located(f"{operator}{place}: {problem}", code, frames)


def _located(message: str, code: str, frames: Iterable[Frame]) -> CompileError:
    """Shows the innermost line that is neither PyTorch's nor ours."""
    for path, line, text in reversed(list(frames)):
        file = Path(path)
        if text and file.name != "contextlib.py" and not any(map(file.is_relative_to, _LIBRARIES)):
            return CompileError(f"{message}\n --> {path}:{line}\n  | {text}", code, path, line)
    return CompileError(message, code)
