"""`from_pytorch`: a model is traced, written as a kernel, and compiled like any other."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from alluvion._forks import delaying_forks
from alluvion.errors import ToolError
from alluvion.frontend.network import NetworkSchedule

if TYPE_CHECKING:
    import torch


def from_pytorch(
    model: torch.nn.Module,
    example_inputs: Sequence[Any],
    leaf_modules: Iterable[type] | None = None,
    verbose: bool = False,
    enable_tensor: bool = False,
    target: str = "llvm",
    mode: str | None = "csim",
    project: str | None = None,
    op_dtypes: Mapping[str, Any] | None = None,
    weights_as_args: bool = False,
    **options: Any,
) -> Any:
    """Builds what a model computes at inference, on inputs shaped like `example_inputs`.

    The result is called with the inputs. With `target="mlir"` it is a schedule, to `build` later.
    `op_dtypes` chooses number formats, `weights_as_args` lets each call bring other weights,
    `verbose` prints the kernel, and `options` go to `build`. Among `leaf_modules`, Allo's
    `KVCache` and `CoreAttention` take a position at run time. `enable_tensor` changes nothing.
    """
    if importlib.util.find_spec("torch") is None:
        raise ToolError("`from_pytorch` needs PyTorch: pip install 'alluvion[torch]'")
    with delaying_forks:
        from alluvion.frontend.translation import translate  # It imports PyTorch, which is slow.

    source = translate(
        model, example_inputs, tuple(leaf_modules or ()), op_dtypes or {}, weights_as_args
    )
    if verbose:
        print(source.text)
    schedule = NetworkSchedule(source)
    if target != "mlir":
        return schedule.build(target, mode, project, **options)
    if options:
        raise TypeError(f"give the option {next(iter(options))!r} to the schedule's `build`")
    return schedule
