"""The larger examples, on the back ends that their scripts leave out for speed."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion.dataflow as df
from examples import attention, flow_table, viterbi
from tests.helpers import draw
from tests.verilog.tools import lint


def decoder():
    soft = draw(0, -16, 16, (viterbi.STEPS, 2), float) / 8
    return viterbi.schedule, [soft, np.zeros(viterbi.STEPS, np.uint8)]


def meter():
    batch = np.zeros(flow_table.COUNT + 1, [("flow", np.uint32), ("bytes", np.uint32)])
    batch["flow"][:-1], batch["bytes"] = draw(0, 1, 25, flow_table.COUNT, np.uint32), 500
    return df.customize(flow_table.bench), [1200, batch, np.zeros_like(batch)]


def head():
    return attention.schedule, list(
        draw(0, -8, 8, (3, attention.LENGTH, attention.WIDTH), float) / 4
    )


@pytest.mark.parametrize(
    ("design", "vendor"), [(decoder, "catapult"), (meter, "tapa"), (head, "catapult")]
)
def test_the_cpp_gives_the_interpreters_bits_and_the_systemverilog_is_clean(
    design, vendor, tmp_path
):
    schedule, arguments = design()
    written = copy.deepcopy(arguments)
    result = schedule.build("interpreter")(*written)
    for target in "vitis_hls", vendor:
        own = copy.deepcopy(arguments)
        assert_equal(schedule.build(target, "csim", tmp_path / target)(*own), result)
        assert_equal(own, written)
    lint(schedule.build("verilog"))
