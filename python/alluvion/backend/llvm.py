"""Native code for this machine."""

from typing import Self

from alluvion._image import Images
from alluvion._native import Kernel, Module


class LLVMModule(Kernel, Images):
    """A module compiled for the CPU. Call it as you would the kernel."""

    module: Module

    def __new__(cls, mod: Module | str, top_func_name: str | None = None) -> Self:
        """`mod` may be MLIR text. The last function is the one called, unless another is named."""
        module = Module.parse(mod) if isinstance(mod, str) else mod
        if top_func_name is not None:
            module = module.with_top(top_func_name)
        module = module.lower_encodings(wide=False)
        built = super().__new__(cls, module.native())
        built.module = module
        return built

    def loop_report(self) -> str:
        """What the optimiser did to each loop nest (`+`), and what stood in its way (`-`)."""
        return self.module.loop_report()
