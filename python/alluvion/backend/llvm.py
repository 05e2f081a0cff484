"""Native code for this machine."""

from alluvion._native import Kernel, Module


class LLVMModule(Kernel):
    def __new__(cls, module: Module) -> "LLVMModule":
        return super().__new__(cls, module.interpreter())
