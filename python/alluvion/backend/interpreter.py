"""The reference: slow, and the meaning that every other target must match."""

from typing import Self

from alluvion._forks import finishing_before_forks
from alluvion._image import Images
from alluvion._native import Kernel, Module


class InterpretedModule(Kernel, Images):
    """A module that runs one operation at a time. Call it as you would the kernel."""

    def __new__(cls, module: Module) -> Self:
        module = module.lower_encodings(wide=True)
        with finishing_before_forks():
            built = super().__new__(cls, module.interpreter())
        built.module = module
        return built
