"""How the open tools are run for a part. It all comes from the `tools` of the family's file."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from alluvion._native import Part


@cache
def _files() -> Mapping[str, Any]:
    return {family: tomllib.loads(text) for family, text in Part.families().items()}


@dataclass(frozen=True)
class Flow:
    family: str
    preamble: str
    command: str
    after_inference: str
    """The label in the command's script by which the design is flat and its latches are cells."""
    cells: Mapping[str, Mapping[str, int]]
    """For each resource, patterns of the primitives that use it, and how much of it they take."""
    placer: str | None
    placement: tuple[str, ...]
    """The words that select the part in the placer."""
    pin_constraint: str
    flip_flop: Mapping[str, Any]
    clock_buffer: Mapping[str, Any] | None
    timed_as: Mapping[str, str]
    """Primitives that the placer has no delays for, each with the wider one that it is built as."""

    @staticmethod
    def named(name: str) -> "Flow":
        files = _files()
        # Yosys maps these too, though no hardware is built for them.
        relatives = {
            relative: family
            for family, file in files.items()
            for relative in file["tools"].get("relatives", ())
        }
        part = Part(relatives.get(str(name), str(name)))
        tools = files[part.family]["tools"]
        chips = files[part.family]["chips"]
        chip: dict[str, Any] = next((chip for chip in chips if chip["name"] == part.chip), {})

        def words(key: str) -> str:
            both = f"{tools.get(key, '')} {chip.get(key, '')}".strip()
            return both.format(family=name if name in relatives else part.family, grade=part.grade)

        return Flow(
            family=part.family,
            preamble=words("preamble"),
            command=words("synthesis"),
            after_inference=tools["after_inference"],
            cells=tools["cells"],
            placer=tools.get("placer") if chip else None,
            placement=tuple(words("placement").split()),
            pin_constraint=tools.get("pin_constraint", "").replace(
                "{pin}", str(chip.get("clock_pin"))
            ),
            flip_flop=tools.get("flip_flop", {}),
            clock_buffer=tools.get("clock_buffer"),
            timed_as=tools.get("timed_as", {}),
        )

    def count(self, cells: Mapping[str, int]) -> list[int]:
        """The lookup tables, flip-flops, multipliers and block RAMs."""
        return [
            sum(
                size * number
                for pattern, size in self.cells[resource].items()
                for name, number in cells.items()
                if re.fullmatch(pattern, name)
            )
            for resource in ("lookup_tables", "flip_flops", "multipliers", "block_rams")
        ]
