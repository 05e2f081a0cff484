"""Outside tools, as the tests of the SystemVerilog use them."""

import subprocess
import tempfile
from pathlib import Path

from alluvion.backend.simulators import find_verilator
from alluvion.errors import CompileError


def highest_up_to(schedule, frequency, **options):
    """The frequency, or the highest that the part can give if it is refused."""
    try:
        schedule.build("verilog", frequency=frequency, **options)
    except CompileError as refusal:
        if refusal.code == "clock":
            return refusal.attainable
        raise
    return frequency


def lint(modules):
    """Fails unless `verilator --lint-only -Wall` has nothing to say. It takes a built module, or
    each module's text by its name, the top one first."""
    modules, verilator = dict(getattr(modules, "modules", modules)), find_verilator()
    with tempfile.TemporaryDirectory() as directory:
        for name, text in modules.items():
            Path(directory, f"{name}.sv").write_text(text)
        command = [verilator.program, "--lint-only", "-Wall", "--top-module", next(iter(modules))]
        linted = subprocess.run(
            [*command, *(f"{name}.sv" for name in modules)],
            cwd=directory,
            env=verilator.environment(),
            capture_output=True,
            text=True,
        )
    assert linted.returncode == 0 and not linted.stderr, linted.stderr[:4000]


def run_test_bench(project, *words):
    """Runs a project's test bench under Icarus Verilog, as its first lines say to."""
    command = ["iverilog", "-g2012", "-f", "testbench.f", "-o", "testbench.vvp"]
    subprocess.run(command, cwd=project, check=True)
    command = ["vvp", "testbench.vvp", *words]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)
