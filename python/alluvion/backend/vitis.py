"""Settings for the Vitis linker."""

from collections.abc import Mapping
from numbers import Integral

from alluvion._native import hls_connectivity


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
