"""Native code for this machine."""

from typing import Self

from alluvion._forks import finishing_before_forks
from alluvion._image import Images
from alluvion._native import Kernel, Module, processors

# Imported now and not by the first build, during which another thread may fork.
from alluvion.backend import jit  # noqa: F401

__all__ = ["LLVMModule", "processors"]


class LLVMModule(Kernel, Images):
    """A module compiled for the CPU. Call it as you would the kernel."""

    module: Module
    processor: str

    def __new__(
        cls, mod: Module | str, top_func_name: str | None = None, processor: str | None = None
    ) -> Self:
        """`mod` may be MLIR text. The last function is the one called, unless another is named.

        `processor` is one of `processors()`, and "native" by default.
        """
        module = Module.parse(mod) if isinstance(mod, str) else mod
        if top_func_name is not None:
            module = module.with_top(top_func_name)
        module = module.lower_encodings(wide=False)
        processor = processor or "native"
        program = module.native(processor)
        with finishing_before_forks():
            built = super().__new__(cls, program)
        built.module, built.processor = module, processor
        return built

    def loop_report(self) -> str:
        """What the optimiser did to each loop nest (`+`), and what stood in its way (`-`)."""
        return self.module.loop_report(self.processor)


def invoke_mlir_parser(mod: Module | str) -> Module:
    """Allo's name for `Module.parse`."""
    return Module.parse(str(mod))
