"""Write a hardware accelerator in Python; run it, simulate it and turn it into HLS C++."""

from alluvion import backend, dataflow, encoding, ir, memory, passes
from alluvion._native import Module, __version__
from alluvion.backend.hls import HLSModule
from alluvion.backend.ip import IPModule
from alluvion.backend.llvm import LLVMModule
from alluvion.dataflow import get_pid
from alluvion.dsl import (
    abs,
    add,
    copy,
    cos,
    div,
    erf,
    exp,
    fma,
    grid,
    log,
    log2,
    log10,
    mul,
    power,
    reduction,
    sin,
    sqrt,
    sub,
    tan,
    tanh,
)
from alluvion.errors import (
    AlluvionError,
    CompileError,
    DeadlockError,
    PipeError,
    ProgramError,
    RaceError,
    ScheduleError,
    ToolError,
)
from alluvion.primitives import Partition
from alluvion.schedule import Schedule, customize
from alluvion.template import meta_elif, meta_else, meta_for, meta_if
from alluvion.verification import verify

__all__ = [
    "AlluvionError",
    "CompileError",
    "DeadlockError",
    "HLSModule",
    "IPModule",
    "LLVMModule",
    "Module",
    "Partition",
    "PipeError",
    "ProgramError",
    "RaceError",
    "Schedule",
    "ScheduleError",
    "ToolError",
    "__version__",
    "abs",
    "add",
    "backend",
    "copy",
    "cos",
    "customize",
    "dataflow",
    "div",
    "encoding",
    "erf",
    "exp",
    "fma",
    "get_pid",
    "grid",
    "ir",
    "log",
    "log2",
    "log10",
    "memory",
    "meta_elif",
    "meta_else",
    "meta_for",
    "meta_if",
    "mul",
    "passes",
    "power",
    "reduction",
    "sin",
    "sqrt",
    "sub",
    "tan",
    "tanh",
    "verify",
]
