"""Gets a model's graph of ATen operators from `torch.export`, and finds places in the model."""

import re
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from alluvion.errors import CompileError
from alluvion.frontend.masks import MaskCounts, UncountedMask
from alluvion.frontend.network import to_numpy
from alluvion.frontend.snapshot import Snapshot
from alluvion.frontend.state import refuse_state, undoing_each_call
from alluvion.frontend.transformer import transformers_at_inference

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n +(.*)')
Frame = tuple[str, int, str]


def _copied(value: Any) -> Any:
    """With the same strides, which decide whether `contiguous` and `reshape` give a view."""
    if isinstance(value, np.ndarray):
        is_shareable = value.flags.writeable and min(value.strides, default=0) >= 0
        value = torch.from_numpy(value if is_shareable else value.copy())
    if not isinstance(value, torch.Tensor):
        return value
    if not value.numel() or value.is_contiguous():
        return value.detach().clone()
    last = sum((size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True))
    memory = value.detach().as_strided([last + 1], [1]).clone()
    return memory.as_strided(value.shape, value.stride())


def examples_of(example_inputs: Any) -> tuple[Any, ...]:
    """Copies, because tracing takes one tensor that is passed twice for a single input."""
    if isinstance(example_inputs, torch.Tensor | np.ndarray):
        example_inputs = [example_inputs]
    if not isinstance(example_inputs, list | tuple):
        kind = type(example_inputs).__name__
        raise TypeError(f"`example_inputs` must be a list of `forward`'s arguments, not a {kind}")
    return tuple(tree_map(_copied, list(example_inputs)))


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Puts a model in its mode for inference, and afterwards leaves it exactly as it was."""
    snapshot = Snapshot(model)
    modes = [(module, module.training) for module in model.modules()]
    # A call that is refused for writing to a tensor may have done so by then.
    at_risk = {each for each in snapshot.values.values() if type(each) is torch.Tensor}
    # A model's own `train` may merge weights, and taking them apart does not undo the rounding.
    for kind in {type(module) for module in model.modules()}:
        if kind.train is not torch.nn.Module.train or kind.eval is not torch.nn.Module.eval:
            at_risk.update(model.parameters())
    saved = [
        (tensor, tensor.data, tensor.data.clone())
        for tensor in at_risk
        if tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_quantized or tensor.is_inference())
    ]
    try:
        with _reporting(model):
            model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            if module.training != training:
                module.train(training)
        snapshot.restore()
        for tensor, memory, values in saved:
            tensor.data = memory
            if to_numpy(memory).tobytes() != to_numpy(values).tobytes():
                memory.copy_(values)


def trace(
    model: torch.nn.Module, examples: tuple[Any, ...], kept: Collection[Any]
) -> torch.export.ExportedProgram:
    """The model in core ATen operators, and those that are to be `kept` whole."""

    counts: list[int] = []

    def export(module: torch.nn.Module, inputs: Any, calls: int) -> torch.export.ExportedProgram:
        table = torch.export.default_decompositions()
        for operator in filter(table.__contains__, kept):
            table.pop(operator)
        with MaskCounts(counts * calls):
            program = torch.export.export(module, inputs, strict=False)
        return program.run_decompositions(table)

    with _reporting(model), transformers_at_inference(), warnings.catch_warnings():
        # PyTorch warns of its own use of what it has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        with undoing_each_call(model) as suspect:
            try:
                program = export(model, examples, 1)
            except UncountedMask:
                copies = examples_of(examples)
                with MaskCounts() as counter:
                    model(*copies)
                counts = counter.counts
                program = export(model, examples, 1)
        if any(suspect):
            refuse_state(model, (examples, examples_of(examples)), partial(export, calls=2))
        return program


@contextmanager
def _reporting(model: torch.nn.Module) -> Iterator[None]:
    """Turns an error in PyTorch or in the model into one of ours, at the model's line."""
    try:
        yield
    except CompileError:
        raise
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
