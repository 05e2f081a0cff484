"""The pass runner: printing, timing, and passes that are asked for by name."""

import re

import pytest

import alluvion as allo
from alluvion import command_line
from alluvion.ir.types import int32


def total(A: int32[8]) -> int32:
    result: int32 = 0
    for i in range(8):
        result += A[i]
    return result


def log_of(capfd, tmp_path, command, *options):
    path = tmp_path / "total.mlir"
    path.write_text(str(allo.customize(total).module))
    assert command_line.main([command, str(path), *options]) == 0
    return capfd.readouterr().err


@pytest.mark.parametrize("target", ["llvm", "hlscpp", "verilog"])
def test_each_printed_step_is_what_opt_gives(target, capfd, tmp_path):
    log = log_of(capfd, tmp_path, "translate", "--to", target, "--print-after-all")
    first, *rest = re.split(r"^// after (\S+)\n", log, flags=re.MULTILINE)
    assert first == "" and len(rest) > 20
    module = allo.customize(total).module
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        module = module.run_passes([name])
        assert str(module) == text, name


def test_each_pass_is_timed(capfd, tmp_path):
    log = log_of(capfd, tmp_path, "opt", "--passes", "lower-results,simplify", "--time-passes")
    assert re.findall(r"// +\d+\.\d+ ms  (\S+)", log) == ["lower-results", "simplify", "total"]
    log = log_of(capfd, tmp_path, "translate", "--to", "verilog", "--time-passes")
    assert " ms  shape-loops\n" in log and "// after" not in log
    assert log_of(capfd, tmp_path, "translate", "--to", "verilog") == ""


def test_a_pass_says_what_must_run_before_it():
    module = allo.customize(total).module
    with pytest.raises(allo.CompileError, match=r"(?s)has results.*run `lower-results` first"):
        module.run_passes(["shape-loops"])
    with pytest.raises(allo.CompileError, match="did you mean `shape-loops`"):
        module.run_passes(["shape-loop"])
