"""`mappings`: the loops that move arrays between the host's memory and their buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import int32
from alluvion.passes import generate_input_output_buffers

A = np.arange(12, dtype=np.int32).reshape(3, 4)
# The host holds the argument by columns, and wants the result upside down.
MAPPINGS = [((4, 3), "d0 * 3 + d1", "d1, d0"), None, ((3, 4), None, "(2 - d0) * 4 + d1")]


def scale(A: int32[3, 4], gain: int32) -> int32[3, 4]:
    return A * gain


def test_flat_arguments_move_as_mapped():
    schedule = allo.customize(scale)
    generate_input_output_buffers(schedule.module, "scale", True, MAPPINGS)
    assert_array_equal(schedule.build()(A.T.ravel(), 2), 2 * A[::-1].ravel())


def test_a_project_takes_mappings(tmp_path):
    schedule = allo.customize(scale)
    built = schedule.build("vitis_hls", "csim", tmp_path, configs={"mappings": MAPPINGS})
    assert_array_equal(built(A.T.reshape(3, 4), 2), 2 * A[::-1])
    assert built.hls_code.count("void load_buf") == 1
    assert_array_equal(schedule.build()(A, 2), 2 * A)


def test_an_array_that_is_updated_goes_back_the_way_it_came():
    def bump(A: int32[3, 4]):
        A[0, 1] += 100

    schedule, flat = allo.customize(bump), A.T.flatten()
    generate_input_output_buffers(schedule.module, "bump", True, MAPPINGS[:1])
    schedule.build()(flat)
    assert flat.tolist() == [0, 4, 8, 101, 5, 9, 2, 6, 10, 3, 7, 11]


def test_without_flatten_a_mapping_only_orders_the_moves():
    schedule = allo.customize(scale)
    generate_input_output_buffers(schedule.module, "scale", mappings=MAPPINGS[:1])
    assert_array_equal(schedule.build()(A, 2), 2 * A)


@pytest.mark.parametrize(
    ("mappings", "cause"),
    [
        ([((4, 3), "d0 * 4 + d1", "d1, d0")], r"`d0 \* 4 \+ d1` over \[4, 3\] does not fit"),
        ([((4, 3), None, None)], "the counters over"),
        ([((12,), "d0", "d0, d0, d0")], "does not fit"),
        ([((12,), "d1", None)], "no loop `d1`"),
        ([((12,), "d0)", None)], "a comma"),
        ([None, ((1,), None, None)], "mapping 1 is not for"),
        ([((0,), None, None)], "a mapping is like"),
        (["d0"], "a mapping is like"),
    ],
)
def test_bad_mappings_change_nothing(mappings, cause):
    module = allo.customize(scale).module
    before = str(module)
    with pytest.raises((allo.ScheduleError, ValueError), match=cause):
        generate_input_output_buffers(module, "scale", True, mappings)
    assert str(module) == before
