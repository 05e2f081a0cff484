"""What a release wrote still opens, whole. Each folder is named for its release."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion import runtime

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/scale.alv"))
WEIGHTS = np.array([3, -1, 4, -1, 5, -9])


@pytest.mark.parametrize("name", ["blend.mlir", "blend_generic.mlir"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_ir_text(release, name):
    s = allo.Schedule(allo.Module.parse((release / name).read_text(encoding="utf-8")))
    A, B = np.arange(48.0).reshape(8, 6) % 7, np.arange(6.0)
    blend = s.build()
    for calls in (3, 4):
        terms = A * WEIGHTS + B * 3 + calls
        assert_array_equal(blend(A, B, 6), np.delete(terms, 4, axis=1).sum(axis=1))
    schedule = s.build(target="vhls").hls_code
    assert "pipeline II=1" in schedule and "cyclic" in schedule


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_saved_program(release):
    with runtime.load(release / "scale.alv").launch(10) as run:
        run.pipes["samples"].write(np.array([1, -2, 3, -4], np.int16))
        assert run.pipes["results"].read(4).tolist() == [10, -19, 32, -37]
