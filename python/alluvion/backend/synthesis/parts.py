"""The families and parts that the open tools know, and what their primitives count as."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_AMD = ("xcup", "xcu", "xc7", "xc6v", "xc5v", "xc6s")
_ECP5 = re.compile(r"LFE5(U|UM|UM5G)-(12|25|45|85)F(?:-([678])\w*)?", re.I)
# For each resource, the primitives that use it and how much of it they take.
_PRIMITIVES = {
    "lookup_tables": {
        r"LUT\d|INV|SRLC?\d+E|RAM(32|64)X1S": 1,
        r"CCU2C|RAM(32|64)X1D|RAM128X1S": 2,
        r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        # Four hold the bits, and two carry the write port.
        r"TRELLIS_DPR16X4": 6,
        r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM64X8SW|RAM32X16DR8": 8,
    },
    "flip_flops": {r"TRELLIS_FF|FD[RSCP]E(_1)?": 1},
    "multipliers": {r"MULT18X18D|DSP48\w*": 1},
    "block_rams": {r"P?DPW?16KD|RAMB18\w*|RAMB(8|16)BWER": 1, r"RAMB36\w*": 2},
}


@dataclass(frozen=True)
class Part:
    command: str
    after_inference: str
    """The label in the command's script by which the design is flat and its latches are cells."""
    placement: tuple[str, ...] = ()
    """The words that select the part in nextpnr."""

    @staticmethod
    def named(name: str) -> "Part":
        if name in _AMD:
            return Part(f"synth_xilinx -family {name} -flatten -noiopad -noclkbuf", "map_dsp")
        if name == "ecp5":
            return Part("synth_ecp5", "map_ram")
        found = _ECP5.fullmatch(name) if isinstance(name, str) else None
        if found is None or (found[2] == "12" and found[1].upper() != "U"):
            raise ValueError(
                f"unknown part {name!r}; choose a family ({', '.join(['ecp5', *_AMD])}) "
                "or an ECP5 part, such as LFE5U-25F-6 or LFE5U-85F-8"
            )
        kind, size, grade = found[1].lower(), found[2], found[3] or "8"
        device = f"--{size}k" if kind == "u" else f"--{kind}-{size}k"
        # Only the clock has a pin, so any package serves. Every part comes in this one.
        return Part("synth_ecp5", "map_ram", (device, "--speed", grade, "--package", "CABGA381"))


def count(cells: Mapping[str, int]) -> list[int]:
    """The lookup tables, flip-flops, multipliers and block RAMs."""
    return [
        sum(
            size * number
            for pattern, size in primitives.items()
            for name, number in cells.items()
            if re.fullmatch(pattern, name)
        )
        for primitives in _PRIMITIVES.values()
    ]
