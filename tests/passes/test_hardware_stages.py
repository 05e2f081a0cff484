"""Each `.mlir` file in `hardware/stages` has its scheduled circuit and its netlist beside it.

`pytest tests/passes --regen-all` renews them. Read the difference.
"""

from pathlib import Path

import pytest

import alluvion as allo
from alluvion.backend.verilog import VerilogModule

CASES = sorted((Path(__file__).parent / "hardware" / "stages").glob("*.mlir"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_the_circuit_and_the_netlist_are_as_expected(case, file_regression):
    interface = "axi" if case.stem.startswith("axi") else "ports"
    built = VerilogModule(allo.Module.parse(case.read_text(), case.name), interface=interface)
    file_regression.check(built.hardware.circuit_text(), fullpath=case.with_suffix(".circuit"))
    # The hand-written modules are the same in every design, and the only ones with parameters.
    generated = [text for text in built.modules.values() if "parameter int" not in text]
    netlist = "\n".join([*generated, f"/*\n{built.resources}\n*/\n"])
    file_regression.check(netlist, fullpath=case.with_suffix(".sv"))
