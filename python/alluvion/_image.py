"""The bytes of an array in a device's layout."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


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
