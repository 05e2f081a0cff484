"""The bytes of an array in a device's layout, and the methods of built modules that make them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from alluvion._native import Module, Ports


class Image(np.ndarray[Any, np.dtype[np.uint8]]):
    """A NumPy array of bytes that remembers, in `layout`, what they stand for."""

    layout: str | None

    def __new__(cls, data: Any, layout: str | None = None) -> Self:
        """Shares the memory of `data`. With no `layout`, only the size can be checked."""
        image = np.frombuffer(data, np.uint8).view(cls)
        image.layout = layout
        return image

    def __array_finalize__(self, source: Any) -> None:
        self.layout = getattr(source, "layout", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from an image is not one."""
        return array[()] if array.ndim == 0 else array

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Image, (np.array(self, order="C"), self.layout)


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


def zero_bytes(count: int) -> NDArray[np.uint8]:
    return np.zeros(count, np.uint8)


def is_image(value: object, encoded: bool) -> bool:
    """Plain bytes stand for an image only where the argument has a layout."""
    return isinstance(value, Image) or encoded and isinstance(value, bytes | bytearray)


def image_words(
    image: Any, argument: str, layout: str, size: int, used: int, written: bool
) -> NDArray[np.uint8]:
    """The first `used` bytes of an image that must have this layout and size."""
    if (given := getattr(image, "layout", None)) not in (None, layout):
        raise ValueError(f"{argument} needs an image of {layout}, but was given one of {given}")
    try:
        view = memoryview(image)
    except (TypeError, ValueError):
        view = None
    if view is None or view.ndim != 1 or view.format not in "Bc" or not view.contiguous:
        raise TypeError(f"an image for {argument} must be the flat bytes that `encode` gives")
    data = np.frombuffer(view, np.uint8)
    if data.size != size:
        raise ValueError(f"{argument} needs an image of {size} bytes, but was given {data.size}")
    if written and not (data.flags.writeable and data.ctypes.data % 8 == 0):
        problem = "not aligned to 8 bytes" if data.flags.writeable else "read-only"
        raise ValueError(f"the kernel writes {argument}, but the image is {problem}")
    return data[:used] if data.ctypes.data % 8 == 0 else data[:used].copy()
