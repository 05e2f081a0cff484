"""Every example has Verilator's cycle count and bits."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
from alluvion.ir.types import Fixed, Float
from examples import format_sweep, systolic
from tests.differential import seeds
from tests.helpers import draw

EXAMPLES = Path(__file__).parents[2] / "examples"


def as_verilator(schedule, *arguments, **options):
    """Without arguments, each parameter gets small whole numbers."""
    timed, hardware = (schedule.build(target, **options) for target in ("timed", "verilog"))
    own = list(arguments) or [draw(0, 0, 2, shape, dtype) for _, dtype, shape in timed.parameters]
    theirs = copy.deepcopy(own)
    assert_equal(timed(*own), hardware(*theirs))
    assert_equal(own, theirs)
    assert timed.cycles == hardware.cycles
    return timed


def script(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_systolic_array(monkeypatch):
    """Verilator needs a minute for the whole array, which `ALLUVION_TEST_SCALE=8` asks for."""
    size = min(len(seeds(4)), systolic.SIZE)
    monkeypatch.setattr(systolic, "SIZE", size)
    monkeypatch.setattr(systolic, "EDGE", size + 1)
    as_verilator(allo.customize(systolic.systolic))


def test_the_design_that_deadlocks_is_repaired():
    schedule = allo.customize(systolic.subtract_mean)
    for target in "timed", "verilog":
        with pytest.raises(allo.DeadlockError, match="`waiting`, which is full at depth 4"):
            schedule.build(target)(np.arange(16), np.zeros(16, np.int32))
    depths = schedule.build("timed").size_streams()
    assert depths == {"waiting": 16, "mean": 1}
    assert as_verilator(schedule, depths=depths).cycles == depths.cycles


def test_bitcast():
    as_verilator(script("bitcast.py")["schedule"])


def test_bfloat_gemm():
    as_verilator(allo.Schedule(allo.Module.parse((EXAMPLES / "bfloat_gemm.mlir").read_text())))


@pytest.mark.parametrize("T", [Float(12, 6), Fixed(12, 10)], ids=repr)
def test_format_sweep(T):
    as_verilator(allo.customize(format_sweep.fir_of(T)))


def test_two_devices():
    example = script("two_devices.py")
    as_verilator(example["s"], example["x"], example["first"], example["second"])


def test_quantised_network():
    from alluvion.frontend import from_pytorch
    from examples.quantised_network import FORMATS, strokes, trained

    picture = strokes(1)[0]
    schedule = from_pytorch(trained(), [picture], target="mlir", op_dtypes=FORMATS)
    as_verilator(schedule, picture.numpy())


def test_cheapest_format():
    path, example = EXAMPLES / "cheapest_format.py", {}
    # All that comes before the search.
    exec(compile(path.read_text().partition("\nresults = ")[0], path, "exec"), example)
    timed, _ = example["design"]("fixed 8")
    as_verilator(allo.Schedule(timed.module), *(example[n] for n in ("POINTS", "FIRST", "SECOND")))
