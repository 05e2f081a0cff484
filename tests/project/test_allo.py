"""What programs written for Allo import, and its habits that the language keeps."""

import subprocess
import sys

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion import utils
from alluvion.ir.types import Fixed, Int, int8, int32

# Allo's modules at a098603, less those for the AI Engine and MLIR's bindings.
MODULES = """
    autoscheduler.config autoscheduler.dfg autoscheduler.passes autoscheduler.primitives
    autoscheduler.util backend.catapult backend.config backend.hls backend.ip backend.llvm
    backend.pynq backend.report backend.simulator backend.tapa backend.utils backend.vitis
    backend.xls customize dataflow dsl frontend.library frontend.pytorch frontend.tracer
    harness.makefile_gen.makegen ir.builder ir.infer ir.symbol_resolver ir.transform ir.types
    ir.typing_rule ir.utils ir.visitor library.gemv library.nn library.systolic logging memory
    passes primitives.relay primitives.unify template utils verify
""".split()


def as_allo(script):
    command = [sys.executable, "-c", f"import alluvion.as_allo\n{script}"]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_module_and_top_level_name_imports():
    script = "".join(f"import allo.{module}\n" for module in MODULES) + (
        "from allo import Layout, Memory, LLVMModule, HLSModule, IPModule, invoke_mlir_parser\n"
        "from allo.customize import Partition, Schedule, customize\n"
        "from allo.verify import verify\n"
        "from allo.ir import int32\n"
        "assert (allo.customize, allo.verify, allo.Partition) == (customize, verify, Partition)\n"
    )
    assert as_allo(script).stderr == ""


def test_a_name_from_allos_compiler_says_what_replaces_it():
    error = as_allo("from allo.backend.simulator import LLVMOMPModule").stderr
    assert "ImportError" in error and 'target="simulator"' in error


def test_the_old_way_to_make_a_stream_names_the_new_one():
    @df.region()
    def top():
        link = df.pipe(dtype=int32, shape=(), depth=4)

    with pytest.raises(allo.CompileError, match=r"(?s)link: Stream\[float32, 4\].*df.pipe"):
        df.customize(top)


def test_parsed_text_runs():
    text = allo.customize("def twice(x: int32) -> int32:\n    return 2 * x").module
    assert allo.LLVMModule(allo.invoke_mlir_parser(text), "twice")(4) == 8


def test_a_template_bound_may_name_a_type_that_was_never_imported():
    def twice[T: (bfloat16, int8)](x: "T") -> "T":
        return x * 2

    assert allo.customize(twice, instantiate=[int8]).build()(21) == 42


def test_the_first_loop_of_a_band():
    s = allo.customize("def k(A: int32[2, 2]):\n for i, j in allo.grid(2, 2):\n  A[i, j] = 0")
    assert s.get_loops().get_outer_most().loop_name == "i"


def test_host_helpers():
    assert [utils.np_type_to_str(t) for t in (np.uint8, np.dtype("f4"))] == ["ui8", "f32"]
    assert [utils.get_np_pow2_type(9), utils.get_np_pow2_type(3, False)] == [np.int16, np.uint8]
    assert [utils.allo_to_numpy_dtype(T) for T in (Int(12), Fixed(8, 4))] == [np.int16, np.float64]

    def negate(A: Int(100)[2]) -> Int(100)[2]:
        return -A

    wide = allo.customize(negate).build()(utils.make_anywidth_numpy_array([5, -(2**40)], 100))
    assert utils.struct_array_to_int_array(wide, 100).tolist() == [-5, 2**40]
