"""What IR text may say in its attributes, and what only the compiler may."""

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import int32

TEXT = """module {
  func.func @top(%A: memref<4xi32>) {
    affine.for %i = 0 to 4 {
      %c = arith.constant 7 : i32
      affine.store %c, %A[%i] {ON_STORE} : memref<4xi32>
      OPERATION
    } {ON_LOOP}
    return
  }
}"""


def parsed(on_store="", on_loop="", operation=""):
    text = TEXT.replace("ON_STORE", on_store).replace("ON_LOOP", on_loop)
    return allo.Module.parse(text.replace("OPERATION", operation))


@pytest.mark.parametrize(
    "text, line",
    [
        ({"on_store": "site = 99"}, 5),
        ({"on_store": "stage = 1"}, 5),
        ({"on_loop": "cpu.threads = 1"}, 3),
        ({"on_loop": "rtl.flatten"}, 3),
        ({"operation": '"allo.step"() {position = 9} : () -> ()'}, 6),
        ({"operation": '"allo.banks"(%A) : (memref<4xi32>) -> ()'}, 6),
    ],
)
def test_internal_names_are_refused_on_their_line(text, line):
    with pytest.raises(allo.CompileError, match="is internal to the compiler") as caught:
        parsed(**text)
    assert caught.value.line == line


@pytest.mark.parametrize(
    "attribute", ['pipeline_ii = "fast"', "pipeline_ii = 0", "unroll = -1", "op_name = 3"]
)
def test_a_known_attribute_must_have_its_type(attribute):
    with pytest.raises(allo.CompileError, match=f"`{attribute.split()[0]}` must be"):
        parsed(on_loop=attribute)


def test_another_tools_attribute_is_kept():
    module, A = parsed(on_loop='vendor.hint = "cold"'), np.zeros(4, np.int32)
    assert 'vendor.hint = "cold"' in str(module)
    allo.Schedule(module).build("timed")(A)
    assert (A == 7).all()


@pytest.mark.parametrize("target", ["llvm", "interpreter", "timed", "vhls"])
def test_no_build_starts_from_a_back_ends_marks(target):
    def grid(A: int32[4, 2]):
        for i, j in allo.grid(4, 2):
            A[i, j] = 1

    module = allo.customize(grid).module.run_passes(["simplify", "shape-loops"])
    with pytest.raises(allo.CompileError, match="left their own marks"):
        allo.Schedule(module).build(target)


def cycles(kernel, through_text):
    schedule = allo.customize(kernel)
    schedule.partition("A")
    module = allo.Module.parse(str(schedule.module)) if through_text else schedule.module
    return allo.Schedule(module).build("timed").cycles


@pytest.mark.parametrize("through_text", [False, True])
def test_a_loops_name_does_not_shape_its_hardware(through_text):
    def usual(A: int32[8]):
        for i in range(8):
            A[i] ^= 1

    def like_a_tensor_loop(A: int32[8]):
        for L_0 in range(8):
            A[L_0] ^= 1

    def tensor(A: int32[8]):
        A[:] = A ^ 1

    assert cycles(like_a_tensor_loop, through_text) == cycles(usual, through_text)
    assert cycles(tensor, through_text) == cycles(tensor, False) < cycles(usual, through_text)
