"""Every transformation, chosen at random wherever it is legal, keeps the interpreter's bits."""

import numpy as np
import pytest

import alluvion as allo
from benchmarks import accelerators, polybench
from tests.differential import check_native, generate, seeds
from tests.differential.guarded import PROCESSORS, beside_a_wall, in_a_child
from tests.differential.running import showing
from tests.loops.random_nests import program

BENCHMARKS = polybench.BENCHMARKS | accelerators.BENCHMARKS
NESTS, PROGRAMS = seeds(200), seeds(60)
TRANSFORMATIONS = (
    "vector lanes",
    "reordered",
    "distributed",
    "fused",
    "packed",
    "transposed",
    "jammed",
    "wavefront",
    "wavefront of tiles",
    "cut at the diagonal",
    "cut around",
    "has its own",
    "into a table",
    "shared among threads",
    "written out",
    "tiled by",
    "tiled in time",
    "become arrays",
    "made ahead",
)


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ALLUVION_NUM_THREADS", "3")


def bits(arguments):
    """Only a NaN's payload is left open."""
    return [
        np.where(each == each, each, 0).tobytes() + np.isnan(each).tobytes() for each in arguments
    ]


def compare(schedule, make_arguments, stresses, monkeypatch):
    expected = make_arguments()
    schedule.build(target="interpreter")(*expected)
    for stress in stresses:
        monkeypatch.setenv("ALLUVION_STRESS", str(stress))
        for processor in PROCESSORS:
            built = schedule.build(processor=processor)
            for wall_first in (False, True):
                actual = [beside_a_wall(each, wall_first) for each in make_arguments()]
                built(*actual)
                assert bits(actual) == bits(expected), (
                    f"ALLUVION_STRESS={stress}, {processor}\n{built.loop_report()}"
                )


@pytest.mark.parametrize("start", range(0, len(NESTS), 25))
def test_random_nests(start, monkeypatch):
    def run(seed):
        nest = program(seed)
        with showing(nest):
            stresses = [seed, ""] if seed % 4 == 0 else [seed]
            compare(allo.customize(nest.source), nest.arguments, stresses, monkeypatch)

    in_a_child(run, NESTS[start : start + 25])


def test_the_random_nests_meet_every_transformation(monkeypatch):
    reports = ""
    for seed in range(600):
        monkeypatch.setenv("ALLUVION_STRESS", str(seed))
        reports += allo.customize(program(seed).source).module.loop_report()
    done = [line for line in reports.splitlines() if line.startswith("  +")]
    assert [name for name in TRANSFORMATIONS if not any(name in line for line in done)] == []


@pytest.mark.parametrize("start", range(0, len(PROGRAMS), 20))
def test_random_programs(start, monkeypatch):
    def stressed(seed):
        monkeypatch.setenv("ALLUVION_STRESS", str(seed))
        return generate(seed)

    check_native(stressed, PROGRAMS[start : start + 20])


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks(name, monkeypatch):
    benchmark = BENCHMARKS[name]

    def run(stress):
        element, dataset = ("float32", "small") if stress == "" else ("float64", "mini")
        schedule = allo.customize(benchmark.kernel(element, dataset))
        compare(schedule, lambda: benchmark.inputs(element, dataset), [stress], monkeypatch)

    in_a_child(run, [*seeds(2), ""])
