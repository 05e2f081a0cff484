"""The targets that a module can be built for."""

from typing import Any

from alluvion._native import Kernel, Module
from alluvion.backend import llvm

__all__ = ["build", "llvm"]


def build(
    module: Module, target: str, mode: str | None, project: str | None, options: dict[str, Any]
) -> Any:
    if target in ("llvm", "simulator"):
        return llvm.LLVMModule(module)
    if target == "interpreter":
        return Kernel(module.interpreter())
    raise ValueError(f"unknown target {target!r}; choose llvm, simulator, interpreter or vhls")
