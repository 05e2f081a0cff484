"""What every built module can say and do about the layouts of its arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alluvion._image import Image
from alluvion._native import Module, Ports


class Layout(NamedTuple):
    """An image holds `banks` banks in turn, each of `depth` words of `word_bytes` bytes."""

    description: str
    banks: int
    depth: int
    word_bits: int
    word_bytes: int


class Location(NamedTuple):
    bank: int
    word: int
    bit: int


class Images:
    """A name is a parameter's, or `"result0"`, `"result1"`... With no encoding it is row-major."""

    module: Module

    @cached_property
    def _ports(self) -> Ports:
        return Ports(self.module)

    def sizeof(self, name: str) -> int:
        """The bytes that the array takes on its device."""
        return self._ports.sizeof(name)

    def layout(self, name: str) -> Layout:
        """The layout that the device chose."""
        return Layout(self._ports.layout(name), *self._ports.geometry(name))

    def locate(self, name: str, index: int | Sequence[int]) -> Location:
        """Where the lowest bit of one element lies."""
        return Location(*self._ports.locate(name, np.atleast_1d(index).tolist()))

    def encode(self, name: str, array: Any) -> Image:
        """The device's bytes for an array. A call takes them in its place, with no conversion."""
        return Image(self._ports.encode(name, array), self._ports.layout(name))

    def decode(self, name: str, image: Any) -> NDArray[Any]:
        """The array that an image, or bytes that were saved from one, stands for."""
        return self._ports.decode(name, image)
