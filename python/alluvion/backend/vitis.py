"""Settings for the Vitis linker, and for the loops that move arrays on and off the chip."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from alluvion._native import hls_connectivity

# The extents of a nest of loops, and the subscripts that it reads and writes in `d0`, `d1`...
Movement = tuple[Sequence[int], str | None, str | None]


def checked_mappings(mappings: Sequence[Movement | None]) -> list[Movement | None]:
    def checked(mapping: Movement) -> Movement:
        match mapping:
            case [[*extents], str() | None as source, str() | None as target] if all(
                isinstance(extent, Integral) and 0 < int(extent) < 2**31 for extent in extents
            ):
                return extents, source, target
        raise ValueError(f"a mapping is like ((4, 8), 'd1 * 4 + d0', 'd0, d1'), not {mapping!r}")

    return [None if mapping is None else checked(mapping) for mapping in mappings]


def memory_names(hbm_mapping: Mapping[str, int | str]) -> list[tuple[str, str]]:
    """A number stands for that channel of HBM."""
    for memory in hbm_mapping.values():
        if not (isinstance(memory, str) or (isinstance(memory, Integral) and int(memory) >= 0)):
            raise ValueError(f"a memory is a channel's number or a name like 'DDR[0]': {memory!r}")
    return [
        (name, memory if isinstance(memory, str) else f"HBM[{memory:d}]")
        for name, memory in hbm_mapping.items()
    ]


def generate_hbm_config(top: str, hbm_mapping: Mapping[str, int | str]) -> str:
    """The text of a `v++ --config` file that puts each argument of `top` in its memory."""
    return hls_connectivity(top, memory_names(hbm_mapping))
