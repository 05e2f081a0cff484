"""The targets that a module can be built for, and the options of each."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from alluvion._forks import delaying_forks
from alluvion._native import Module, with_streams
from alluvion.backend import hls, interpreter, ip, llvm, sizing
from alluvion.runtime import Program

__all__ = ["build", "hls", "llvm"]


class _Target(NamedTuple):
    build: Callable[..., Any]
    """It takes the module, and those of `options` that were given."""
    options: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """What Allo accepts for this target, and has no use for either."""


def _simulator(module: Module, **options: Any) -> Any:
    return llvm.LLVMModule(with_streams(module), **options)


# These two targets bring in many modules, so only their users wait for them.
def _timed(module: Module, **options: Any) -> Any:
    with delaying_forks:
        from alluvion.backend.timed import TimedModule

    return TimedModule(module, **options)


def _verilog(module: Module, **options: Any) -> Any:
    with delaying_forks:
        from alluvion.backend.verilog import VerilogModule

    return VerilogModule(module, **options)


_CPU = ("processor",)
_HLS = ("mode", "project", "configs", "wrap_io", "use_memory")
_AXI = ("bus_width", "ports", "arrays", "memory", "aligned")
HARDWARE_OPTIONS = ("part", "frequency", "latencies", "stallable", "static", "interface", *_AXI)
_SIMULATION = ("project", "simulator", "waveform", "stalls", "seed", "optimize")
_TARGETS = {
    "llvm": _Target(llvm.LLVMModule, _CPU, ignored=_HLS),
    "simulator": _Target(_simulator, _CPU, ignored=_HLS),
    "timed": _Target(_timed, HARDWARE_OPTIONS),
    "emulator": _Target(Program, _CPU),
    "interpreter": _Target(interpreter.InterpretedModule),
    "verilog": _Target(_verilog, (*HARDWARE_OPTIONS, *_SIMULATION)),
    **{
        name: _Target(functools.partial(hls.HLSModule, platform=name), _HLS) for name in hls.TARGETS
    },
}
# These change the module, so every target takes them.
_COMMON = ("device", "depths")


def build(
    module: Module, target: str, mode: str | None, project: str | None, options: dict[str, Any]
) -> Any:
    if not isinstance(target, str) or target not in _TARGETS:
        raise ValueError(f"unknown target {target!r}; choose from {', '.join(_TARGETS)}")
    chosen, options = _TARGETS[target], dict(options)
    # This is Allo's default, so programs pass it whatever the target.
    if options.get("configs") is None:
        options.pop("configs", None)
    # `dataflow.build` gives "csim" to every target, as in Allo.
    if mode is not None and (mode != "csim" or "mode" in chosen.options):
        options["mode"] = mode
    if project is not None:
        options["project"] = project
    known = (*chosen.options, *_COMMON)
    for name in options:
        if name not in (*known, *chosen.ignored):
            raise TypeError(
                f"the target {target!r} has no option {name!r}; it takes {', '.join(known)}"
            )

    ip.check_sources(module)
    if "device" in options:
        module = module.for_device(str(options["device"]))
    if options.get("depths") is not None:
        module = module.with_depths(sizing.listed(options["depths"]))
    own = {name: value for name, value in options.items() if name in chosen.options}
    return chosen.build(module, **own)
