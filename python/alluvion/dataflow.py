"""Regions: kernels that run at once, joined by streams."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from alluvion.schedule import Schedule, compile_function

__all__ = ["build", "customize", "gather", "get_pid", "kernel", "region", "scatter"]

Function = TypeVar("Function", bound=Callable[..., Any])


_REPLACED = {
    "pipe": "declare a stream by its type, as in `link: Stream[float32, 4]`",
    "array": "declare streams by their type, as in `links: Stream[float32, 4][M, N]`",
}


def __getattr__(name: str) -> NoReturn:
    if name in _REPLACED:
        raise AttributeError(f"`df.{name}` is from older versions of Allo: {_REPLACED[name]}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _only_compiled(name: str) -> NoReturn:
    raise RuntimeError(
        f"`{name}` means something only in a region that is compiled: "
        'call `df.build(region, target="simulator")`, and then what it returns'
    )


def region() -> Callable[[Function], Function]:
    """Marks a function whose body declares streams and the kernels that they join."""

    def mark(function: Function) -> Function:
        vars(function)["is_region"] = True
        return function

    return mark


def kernel(
    mapping: Sequence[int] | None = None, args: Sequence[Any] | None = None
) -> Callable[[Function], Function]:
    """Runs one instance of the function for each position in `mapping`, each given `args`."""
    _only_compiled("kernel")


def get_pid() -> Any:
    """This instance's position: a number, or a tuple if the mapping has several axes."""
    _only_compiled("get_pid")


def gather(pipes: Any) -> Any:
    """Gets one item from each stream of a list or a slice, and stacks them."""
    _only_compiled("gather")


def scatter(buffer: Any, pipes: Any) -> None:
    """Puts each row of `buffer` into one stream of a list or a slice."""
    _only_compiled("scatter")


def customize(
    func: Callable[..., Any] | str,
    enable_tensor: bool = False,
    opt_default: bool = False,
    instantiate: Sequence[Any] = (),
) -> Schedule:
    """Compiles a region. `opt_default` pipelines the innermost loops of every kernel."""
    module, function = compile_function(func, sys._getframe(1), instantiate)
    if opt_default:
        module.pipeline_innermost_loops()
    return Schedule(module, function, instantiate)


def build(
    func: Callable[..., Any] | str,
    target: str = "vitis_hls",
    mode: str | None = "csim",
    project: str | None = None,
    enable_tensor: bool = False,
    instantiate: Sequence[Any] = (),
    **options: Any,
) -> Any:
    """Compiles a region and builds it for "simulator", "interpreter", "verilog" or HLS."""
    module, function = compile_function(func, sys._getframe(1), instantiate)
    return Schedule(module, function, instantiate).build(target, mode, project, **options)
