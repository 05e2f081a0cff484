"""`with` blocks that the compiler resolves. Python cannot skip or repeat one, so they raise."""

from contextlib import AbstractContextManager
from typing import NoReturn


def _only_in_kernels(name: str) -> NoReturn:
    raise RuntimeError(f"`{name}` works only in a kernel that is compiled with `customize`")


def meta_if(condition: object) -> AbstractContextManager[None]:
    """Compiles the block only if the constant `condition` holds."""
    _only_in_kernels("meta_if")


def meta_elif(condition: object) -> AbstractContextManager[None]:
    _only_in_kernels("meta_elif")


def meta_else() -> AbstractContextManager[None]:
    _only_in_kernels("meta_else")


def meta_for(*bounds: int) -> AbstractContextManager[int]:
    """Compiles one copy of the block for each value of `range(*bounds)`."""
    _only_in_kernels("meta_for")
