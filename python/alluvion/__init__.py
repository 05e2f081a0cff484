"""Write a hardware accelerator in Python; run it, time it, and turn it into RTL or HLS C++."""

import importlib
import sys
from typing import TYPE_CHECKING

from alluvion import backend, dataflow, encoding, ir, memory, passes
from alluvion._forks import delaying_forks
from alluvion._native import Module, __version__
from alluvion.backend.hls import HLSModule
from alluvion.backend.ip import IPModule
from alluvion.backend.llvm import LLVMModule, invoke_mlir_parser
from alluvion.customize import Partition, Schedule, customize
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
    SourceChangedError,
    ToolError,
)
from alluvion.memory import Layout, Memory

# A `*` import must not hide Python's functions of these names, so `__all__` leaves them out.
from alluvion.reductions import all as all
from alluvion.reductions import any as any
from alluvion.reductions import argmax, argmin, cumsum, mean, std, var
from alluvion.reductions import max as max
from alluvion.reductions import min as min
from alluvion.reductions import sum as sum
from alluvion.template import meta_elif, meta_else, meta_for, meta_if
from alluvion.tensors import (
    avgpool,
    bmm,
    clip,
    concat,
    conv1d,
    conv2d,
    conv3d,
    gelu,
    layernorm,
    linear,
    matmul,
    maxpool,
    ones,
    relu,
    sigmoid,
    softmax,
    sumpool,
    transpose,
    tril,
    triu,
    view,
    where,
    zeros,
)
from alluvion.verify import verify

if TYPE_CHECKING:
    from alluvion import frontend
    from alluvion import library as library
    from alluvion import search as search
    from alluvion import utils as utils
    from alluvion.search import explore
else:
    # Most programs use none of these, so each is imported when it is first named.
    _LAZY = {"explore", "frontend", "search", "utils"} | (
        {"library"} if sys.version_info >= (3, 12) else set()
    )

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with delaying_forks:
            if name == "explore":
                return importlib.import_module("alluvion.search").explore
            return importlib.import_module(f"alluvion.{name}")

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AlluvionError",
    "CompileError",
    "DeadlockError",
    "HLSModule",
    "IPModule",
    "LLVMModule",
    "Layout",
    "Memory",
    "Module",
    "Partition",
    "PipeError",
    "ProgramError",
    "RaceError",
    "Schedule",
    "ScheduleError",
    "SourceChangedError",
    "ToolError",
    "__version__",
    "abs",
    "add",
    "argmax",
    "argmin",
    "avgpool",
    "backend",
    "bmm",
    "clip",
    "concat",
    "conv1d",
    "conv2d",
    "conv3d",
    "copy",
    "cos",
    "cumsum",
    "customize",
    "dataflow",
    "div",
    "encoding",
    "erf",
    "exp",
    "explore",
    "fma",
    "frontend",
    "gelu",
    "get_pid",
    "grid",
    "invoke_mlir_parser",
    "ir",
    "layernorm",
    "linear",
    "log",
    "log2",
    "log10",
    "matmul",
    "maxpool",
    "mean",
    "memory",
    "meta_elif",
    "meta_else",
    "meta_for",
    "meta_if",
    "mul",
    "ones",
    "passes",
    "power",
    "reduction",
    "relu",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "std",
    "sub",
    "sumpool",
    "tan",
    "tanh",
    "transpose",
    "tril",
    "triu",
    "var",
    "verify",
    "view",
    "where",
    "zeros",
]
