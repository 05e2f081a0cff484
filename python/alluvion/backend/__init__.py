"""The targets that a module can be built for."""

from typing import Any

from alluvion._native import Module, with_streams
from alluvion.backend import hls, interpreter, llvm, sizing
from alluvion.runtime import Program

__all__ = ["build", "hls", "llvm"]

_TARGETS = ("llvm", "simulator", "timed", "emulator", "interpreter", "verilog")
_CPU_TARGETS = ("llvm", "simulator", "emulator")


def build(
    module: Module, target: str, mode: str | None, project: str | None, options: dict[str, Any]
) -> Any:
    if "device" in options:
        module = module.for_device(str(options.pop("device")))
    if (depths := options.pop("depths", None)) is not None:
        module = module.with_depths(sizing.listed(depths))
    # Allo takes these for every target, and only HLS has a use for them.
    for_hls = {name: options.pop(name) for name in hls.OPTIONS if name in options}
    # These two targets bring in many modules, so only their users wait for them.
    if target == "verilog":
        from alluvion.backend import hardware, verilog

        own = [name for name in (*hardware.OPTIONS, *verilog.OPTIONS) if name in options]
        if len(own) == len(options):
            return verilog.VerilogModule(module, project, **options)
        options = {name: value for name, value in options.items() if name not in own}
    if target == "timed":
        from alluvion.backend import hardware, timed

        if options.keys() <= set(hardware.OPTIONS):
            return timed.TimedModule(module, **options)
        options = {name: value for name, value in options.items() if name not in hardware.OPTIONS}
    processor = options.pop("processor", None) if target in _CPU_TARGETS else None
    if options:
        raise TypeError(f"the target {target!r} has no option {next(iter(options))!r}")
    if target in hls.TARGETS:
        return hls.HLSModule(module, None, target, mode, project, **for_hls)
    if target == "llvm":
        return llvm.LLVMModule(module, processor=processor)
    if target == "simulator":
        return llvm.LLVMModule(with_streams(module), processor=processor)
    if target == "emulator":
        return Program(module, processor)
    if target == "interpreter":
        return interpreter.InterpretedModule(module)
    known = ", ".join([*_TARGETS, *hls.TARGETS])
    raise ValueError(f"unknown target {target!r}; choose from {known}")
