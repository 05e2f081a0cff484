"""A handle for an array of a schedule."""

from dataclasses import dataclass


@dataclass
class MockBuffer:
    """The array `name` of the function `func`. `s.A` gives one for the top function."""

    func: str
    name: str
    idx: int | None = None

    def __repr__(self) -> str:
        return f"MockBuffer({self.func}:{self.name})"
