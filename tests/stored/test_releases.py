"""What a release wrote still opens, whole. Each folder is named for its release."""

import importlib
import shutil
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


def stored(name):
    return sorted(Path(__file__).parent.glob(f"*/{name}"))


def by_release(path):
    return path.parent.name


def parsed(path):
    return allo.Schedule(allo.Module.parse(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize("path", stored("arithmetic.mlir"), ids=by_release)
def test_ir_text_keeps_the_arithmetic_that_it_was_written_with(path):
    terms = np.full(300, 0.7, np.float32)
    found = parsed(path).build()(0xAB, np.full(4, 2 * 10**9), 1.5, -1, terms)
    product, running_sum = np.float32(1.5) * np.float32(0.3), np.add.accumulate(terms)[-1]
    assert found == (0xB0, 8 * 10**9 - 2**33, 4 * 10**9 - 2**32, product, -2, running_sum)


@pytest.mark.parametrize("path", stored("layers.mlir"), ids=by_release)
@pytest.mark.parametrize("target", ["llvm", "timed"])
def test_ir_text_with_tensor_nests_and_requests(path, target):
    A, W = (np.arange(size, dtype=np.int8) * 5 % 17 - 8 for size in (24, 18))
    A, W, out = A.reshape(4, 6), W.reshape(6, 3), np.zeros((4, 3), np.int32)
    parsed(path).build(target=target)(A, W, out)
    assert_array_equal(out, np.maximum(A.astype(int) @ W, 0))
    assert "pipeline II=2" in parsed(path).build(target="vhls").hls_code


@pytest.mark.parametrize("path", stored("chain.mlir"), ids=by_release)
@pytest.mark.parametrize("target", ["llvm", "timed"])
def test_ir_text_of_a_region(path, target):
    A, B = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    parsed(path).build(target=target)(A, B)
    assert_array_equal(B, (A * 2 + 1) * 2 + 2)


@pytest.mark.parametrize("path", stored("frames.alv"), ids=by_release)
def test_saved_program_with_sidebands(path):
    with runtime.load(path).launch() as run:
        run.pipes["source"].write({"data": 7, "start": 1, "end": 0})
        assert run.pipes["sink"].read() == {"data": 8, "start": 0, "end": 1}


@pytest.mark.parametrize("path", stored("search.jsonl"), ids=by_release)
def test_search_checkpoint(path, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    design, copy = importlib.import_module("design").design, shutil.copy(path, tmp_path)
    grid = {"bits": [4, 8, 12], "lanes": [1, 2]}
    results = allo.explore(design, grid, checkpoint=copy, progress=False)
    assert [point.resumed for point in results] == [True] * 4 + [False] * 2
    assert [point["error"] for point in results] == [2.0**-4] * 2 + [2.0**-8] * 2 + [2.0**-12] * 2
