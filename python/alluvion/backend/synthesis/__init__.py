"""Area from Yosys, and the clock from nextpnr."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from alluvion.backend.synthesis import clock as timing
from alluvion.backend.synthesis.flow import Flow
from alluvion.backend.synthesis.tools import Tool, scratch_folder
from alluvion.errors import ToolError

__all__ = ["Synthesis", "synthesize"]


@dataclass(frozen=True)
class Synthesis:
    """What the tools made of a design."""

    part: str
    lookup_tables: int
    """With those that serve as carry logic, small memories and shift registers."""
    flip_flops: int
    multipliers: int
    block_rams: int
    """In blocks of 18 Kbit, or of 4 Kbit on an iCE40."""
    latches: int
    cells: Mapping[str, int] = field(repr=False)
    """How many there are of each of the family's primitives."""
    log: str = field(repr=False)
    megahertz: float | None = None
    """The fastest clock after place and route. Only a chip that nextpnr knows has one."""
    critical_path: str | None = field(default=None, repr=False)


def synthesize(
    modules: str | Sequence[tuple[str, str]],
    part: str = "ecp5",
    *,
    top: str | None = None,
    frequency: float = 100,
    seed: int = 1,
    quiet: bool = False,
    primitives: bool = True,
) -> Synthesis:
    """Synthesises SystemVerilog: one text, or each module's name and text with the top one first.

    A family (`ecp5`, `xc7`, ...) gives the area. A Lattice or Gowin chip (`LFE5U-85F-8`) gives
    the clock too, from one placement with `seed` that aims at `frequency` megahertz.
    `primitives=False` leaves `SYNTHESIS` undefined, for text with another family's primitives.
    """
    target = Flow.named(part)
    if not isinstance(modules, str):
        top = top or next((name for name, _ in modules), None)
        modules = "\n".join(text for _, text in modules)
    # The name goes into a script, where a semicolon would start another command.
    if top is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", top):
        raise ValueError(f"{top!r} is not the name of a module")
    if not 0 < frequency < float("inf"):
        raise ValueError(f"the frequency must be a positive number of megahertz, not {frequency}")
    yosys = Tool.find("yosys", quiet)
    nextpnr = Tool.find(target.placer, quiet) if target.placer else None

    with scratch_folder() as folder:
        (folder / "design.sv").write_text(modules, encoding="utf-8")
        script = [
            target.preamble,
            f"read_verilog -sv {'' if primitives else '-nosynthesis '}design.sv",
            f"hierarchy -top {top}" if top else "hierarchy -auto-top",
            f"{target.command} -run :{target.after_inference}",
            # Latches are counted here, because a family with none builds them from lookup tables.
            "tee -q -o inferred.json stat -json -width",
            f"{target.command} -run {target.after_inference}:",
            "tee -q -o mapped.json stat -json",
            *(["write_json netlist.json"] if nextpnr else []),
        ]
        # The Yosys from PyPI prints nothing once it has run ABC, but it still writes its log.
        words, commands = ["-q", "-L", "yosys.log", "-p"], "; ".join(filter(None, script))
        try:
            log = yosys.run([*words, commands], folder)
        except ToolError as error:
            if not re.search("is a latch|Latch inferred", str(error)):
                raise
            # Only the versions of Yosys that refuse latches know this option.
            log = yosys.run([*words, commands.replace(" -run ", " -latches warn -run ")], folder)
        inferred, cells = (_cells(folder / name) for name in ("inferred.json", "mapped.json"))
        tables, registers, multipliers, rams = target.count(cells)
        area = Synthesis(part, tables, registers, multipliers, rams, _latches(inferred), cells, log)
        if nextpnr is None:
            return area
        words = ["--freq", str(float(frequency)), "--seed", str(int(seed))]
        megahertz, path, placed = timing.measure(nextpnr, target, words, folder)
        return replace(area, megahertz=megahertz, critical_path=path, log=log + placed)


def _cells(statistics: Path) -> dict[str, int]:
    cells = json.loads(statistics.read_text(encoding="utf-8"))["design"]["num_cells_by_type"]
    return {name: number for name, number in cells.items() if name != "$scopeinfo"}


def _latches(cells: Mapping[str, int]) -> int:
    """In bits. Yosys ends the name of a wide cell with its width."""
    kinds = ((re.fullmatch(r"\$_?a?dlatch.*?(\d*)", name, re.I), cells[name]) for name in cells)
    return sum(int(kind[1] or 1) * number for kind, number in kinds if kind)
