"""Places and routes a netlist as it would sit inside a larger design."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from alluvion.backend.synthesis.flow import Flow
from alluvion.backend.synthesis.tools import Tool
from alluvion.errors import ToolError

_CLOCKS = ("clock", "clk", "ap_clk", "aclk")


def measure(
    nextpnr: Tool, flow: Flow, words: Sequence[str], folder: Path
) -> tuple[float, str, str]:
    """The fastest clock of the folder's netlist, its critical path, and the tool's log."""
    netlist = json.loads((folder / "netlist.json").read_text(encoding="utf-8"))
    top = next(each for each in netlist["modules"].values() if "top" in each["attributes"])
    for cell in top["cells"].values():
        cell["type"] = flow.timed_as.get(cell["type"], cell["type"])
    port = _enclose(top, flow)
    (folder / "pins.cst").write_text(flow.pin_constraint.replace("{port}", port), encoding="utf-8")
    (folder / "enclosed.json").write_text(json.dumps(netlist), encoding="utf-8")
    files = ["--json", "enclosed.json", "--report", "report.json"]
    try:
        log = nextpnr.run([*flow.placement, *words, *files, "--timing-allow-fail"], folder)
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


def _enclose(module: dict[str, Any], flow: Flow) -> str:
    """Replaces each bit of each port but the clock with a flip-flop, and gives the clock's name.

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
    (clock,) = module["ports"][name]["bits"]
    if flow.clock_buffer:
        module["ports"][name]["bits"] = [pad := next(fresh)]
        module["netnames"][f"{name} inside"] = module["netnames"].pop(name)
        module["cells"]["clock buffer"] = _cell(flow.clock_buffer, input=pad, output=clock)
    for port_name, port in ports.items():
        # A constant is a string.
        for bit in dict.fromkeys(bit for bit in port["bits"] if isinstance(bit, int)):
            output = bit if port["direction"] == "input" else next(fresh)
            cell = _cell(flow.flip_flop, clock=clock, input=bit, output=output)
            module["cells"][f"port {port_name} {bit}"] = cell
    return name


def _cell(primitive: Mapping[str, Any], **nets: int) -> dict[str, Any]:
    return {
        "type": primitive["type"],
        "parameters": primitive.get("parameters", {}),
        "port_directions": {
            primitive[role]: "output" if role == "output" else "input" for role in nets
        },
        "connections": {primitive[role]: [net] for role, net in nets.items()},
    }
