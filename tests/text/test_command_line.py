"""The `alluvion` command."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import alluvion as allo
from alluvion.command_line import main
from alluvion.ir.types import Fixed, float32, float64


def halve(A: Fixed(8, 2)[3]) -> Fixed(8, 2)[3]:
    return A >> 1


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "halve.mlir"
    path.write_text(str(allo.customize(halve).module))
    return path


def output_of(capsys, *arguments):
    assert main([str(argument) for argument in arguments]) == 0
    return capsys.readouterr().out


def test_opt_prints_both_forms_and_runs_passes(text_file, capsys):
    assert output_of(capsys, "opt", text_file) == text_file.read_text()
    assert output_of(capsys, "opt", text_file, "--generic").startswith('"builtin.module"')
    assert "Fixed" not in output_of(capsys, "opt", text_file, "--passes", "lower-fixed,simplify")


def test_jit_runs_on_saved_arrays(text_file, tmp_path, capsys):
    np.save(tmp_path / "A.npy", [1.0, -3.0, 0.25])
    printed = output_of(capsys, "opt", text_file, "--jit", "--input", tmp_path / "A.npy")
    assert printed == f"{np.array([0.5, -1.5, 0.0])}\n"


def test_jit_writes_every_element_and_every_digit(tmp_path, capsys):
    def thirds(A: float64[1500], B: float32[2]):
        A /= 3
        B += 1 / 3

    (tmp_path / "thirds.mlir").write_text(str(allo.customize(thirds).module))
    np.save(tmp_path / "A.npy", A := np.random.default_rng(0).lognormal(0, 20, 1500))
    text = output_of(
        capsys, "opt", tmp_path / "thirds.mlir", "--jit", "--input", tmp_path / "A.npy"
    )
    wide, narrow = (numbers.split() for numbers in re.findall(r"\[(.*?)\]", text, re.S))
    assert list(map(float, wide)) == (A / 3).tolist()
    assert list(map(np.float32, narrow)) == [np.float32(1 / 3)] * 2


def test_ir_text_is_not_replaced_by_what_is_made_from_it(text_file, capsys):
    before = text_file.read_text()
    assert main(["translate", str(text_file), "--to", "verilog", "-o", str(text_file)]) == 1
    assert "is also an input" in capsys.readouterr().err and text_file.read_text() == before


def test_translate(text_file, capsys):
    assert "ap_fixed<8, 6> A[3]" in output_of(capsys, "translate", text_file, "--to", "hlscpp")
    assert "@alluvion_entry" in output_of(capsys, "translate", text_file, "--to", "llvm")


def test_a_python_file_serves_as_well_as_its_text(tmp_path):
    script = tmp_path / "design.py"
    script.write_text(
        "from alluvion.ir.types import int32\n"
        "def double(x: int32) -> int32:\n    return 2 * x + 1\n"
        "print('chatter')\n"
    )

    def output(*arguments):
        command = [sys.executable, "-m", "alluvion", *arguments, script, "--top", "double"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert output("opt", "--jit") == "1\n"
    text = output("translate", "--to", "verilog")
    assert "module double" in text and "chatter" not in text


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n \n").rstrip(),
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace("  ", "\N{NO-BREAK SPACE} "),
    ],
    ids=["mark", "crlf", "cr", "blanks", "tabs", "no-break"],
)
def test_text_as_editors_save_it(text_file, tmp_path, capsys, change):
    original, path = text_file.read_text(), tmp_path / "größe (copy 2).MLIR"
    text = change(f"// 40 ℃, 低\n{original}")
    path.write_bytes(text.encode())
    assert output_of(capsys, "opt", path) == original
    assert str(allo.Module.parse(text)) == original


def test_other_encodings_are_refused_by_name(text_file, capsys):
    text_file.write_text(text_file.read_text(), encoding="utf-16")
    assert main(["opt", str(text_file)]) == 1
    assert "halve.mlir is not UTF-8" in capsys.readouterr().err


def test_output_does_not_depend_on_the_locale(tmp_path):
    path = tmp_path / "names.mlir"
    path.write_text('func.func @f(%0: i8) attributes {names = ["ä"]} { return }', encoding="utf-8")
    plain = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "alluvion", "opt", path, "--jit"]
    assert subprocess.run(command, env=plain, capture_output=True).stdout.decode() == "ä = 0\n"


def test_text_cut_off_anywhere_is_an_error_with_a_place(text_file, capsys):
    text = text_file.read_text()
    for length in range(1, len(text) - 1, 7):
        text_file.write_text(text[:length])
        assert main(["opt", str(text_file)]) == 1
        assert "halve.mlir:" in capsys.readouterr().err


def test_text_in_the_style_of_other_tools():
    text = """
    #shifted = affine_map<(d0) -> (d0 + 1)>
    func.func @average(%A: memref<4xi8>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %three = arith.constant 3 : i32
      %sum = memref.alloca() : memref<i32>
      scf.for %i = %c0 to %c3 step %c1 {  // The bytes are read as unsigned.
        %next = affine.apply #shifted(%i)
        %byte = memref.load %A[%next] : memref<4xi8>
        %wide = arith.extui %byte : i8 to i32
        %old = memref.load %sum[] : memref<i32>
        %new = arith.addi %old, %wide : i32
        memref.store %new, %sum[] : memref<i32>
      }
      %total = memref.load %sum[] : memref<i32>
      %mean = arith.divui %total, %three : i32
      return %mean : i32
    }"""
    assert allo.LLVMModule(text)([0, -1, -1, 90]) == 200


def test_run_makes_allo_mean_alluvion(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, allo\n"
        "from allo.ir.types import int32\n"
        "def twice(x: int32) -> int32:\n"
        "    return 2 * x\n"
        "print(allo.customize(twice).build()(int(sys.argv[1])))\n"
    )
    command = [sys.executable, "-m", "alluvion", "run", tmp_path / "script.py", "21"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "42\n"
