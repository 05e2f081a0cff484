"""Places and routes a netlist as it would sit inside a larger design."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alluvion.backend.synthesis.tools import Tool
from alluvion.errors import ToolError

_CLOCKS = ("clock", "clk", "ap_clk", "aclk")
_FLIP_FLOP = {"CEMUX": "1 ", "CLKMUX": "CLK", "GSR": "DISABLED", "LSRMUX": "LSR", "REGSET": "RESET"}


def measure(nextpnr: Tool, words: Sequence[str], folder: Path) -> tuple[float, str, str]:
    """The fastest clock of the folder's netlist, its critical path, and the tool's log."""
    netlist = json.loads((folder / "netlist.json").read_text(encoding="utf-8"))
    _enclose(next(each for each in netlist["modules"].values() if "top" in each["attributes"]))
    (folder / "enclosed.json").write_text(json.dumps(netlist), encoding="utf-8")
    files = ["--json", "enclosed.json", "--report", "report.json"]
    try:
        log = nextpnr.run([*words, *files, "--timing-allow-fail"], folder)
    except ToolError:
        uses = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", nextpnr.log(folder))
        if short := [
            f"{used} {name} of {most}" for name, used, most in uses if int(used) > int(most)
        ]:
            raise ToolError(f"the design does not fit: it needs {', '.join(short)}") from None
        raise
    clocks = json.loads((folder / "report.json").read_text(encoding="utf-8"))["fmax"]
    if not clocks:
        raise ToolError("the design has no path from one register to another, so it has no clock")
    path = re.search(r"Critical path report for clock.*?ns routing", log, re.S)
    megahertz = min(clock["achieved"] for clock in clocks.values())
    return megahertz, path[0].replace("Info: ", "") if path else "", log


def _enclose(module: dict[str, Any]) -> None:
    """Replaces each bit of each port but the clock with a flip-flop.

    The design then needs one pin, and a path to or from a port counts like any other. It is done
    after synthesis, so that the logic which is timed is the logic that was counted.
    """
    ports = module["ports"]
    name = next((name for name in _CLOCKS if name in ports), None)
    if name is None:
        raise ToolError(f"the top module has no clock: name its input {' or '.join(_CLOCKS)}")
    module["ports"] = {name: ports.pop(name)}
    nets = [bit for net in module["netnames"].values() for bit in net["bits"]]
    fresh = itertools.count(max(bit for bit in nets if isinstance(bit, int)) + 1)
    for port_name, port in ports.items():
        # A constant is a string.
        for bit in dict.fromkeys(bit for bit in port["bits"] if isinstance(bit, int)):
            output = bit if port["direction"] == "input" else next(fresh)
            module["cells"][f"port {port_name} {bit}"] = {
                "type": "TRELLIS_FF",
                "parameters": _FLIP_FLOP,
                "port_directions": {"CLK": "input", "DI": "input", "Q": "output"},
                "connections": {"CLK": module["ports"][name]["bits"], "DI": [bit], "Q": [output]},
            }
