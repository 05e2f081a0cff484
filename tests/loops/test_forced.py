"""Every transformation, chosen at random wherever it is legal, keeps the interpreter's bits."""

import itertools

import numpy as np
import pytest

import alluvion as allo
from alluvion._native import Kernel, tuned_loop_report, tuned_native
from benchmarks import accelerators, polybench
from tests.differential import check_native, generate, seeds
from tests.differential.guarded import PROCESSORS, beside_a_wall, check_each, in_a_child
from tests.loops.random_nests import program
from tests.loops.tuning import Forced, random_tuning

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


def compare(schedule, make_arguments, tunings):
    expected = make_arguments()
    schedule.build(target="interpreter")(*expected)
    for tuning, processor in itertools.product(tunings, PROCESSORS):
        built = Forced(schedule, tuning, processor)
        for wall_first in (False, True):
            actual = [beside_a_wall(each, wall_first) for each in make_arguments()]
            built(*actual)
            assert bits(actual) == bits(expected), (
                f"tuning {tuning}, {processor}\n{built.loop_report()}"
            )


@pytest.mark.parametrize("start", range(0, len(NESTS), 25))
def test_random_nests(start):
    def check(nest):
        tunings = [nest.seed, None] if nest.seed % 4 == 0 else [nest.seed]
        compare(allo.customize(nest.source), nest.arguments, tunings)

    check_each("nest", program, NESTS[start : start + 25], check)


def test_the_random_nests_meet_every_transformation():
    missing = set(TRANSFORMATIONS)
    for seed in range(600):
        module = allo.customize(program(seed).source).module
        report = tuned_loop_report(module, "native", random_tuning(seed)).splitlines()
        done = "\n".join(line for line in report if line.startswith("  +"))
        missing = {name for name in missing if name not in done}
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("start", range(0, len(PROGRAMS), 20))
def test_random_programs(start):
    check_native(generate, PROGRAMS[start : start + 20], build=Forced)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks(name):
    benchmark = BENCHMARKS[name]

    def run(tuning):
        element, dataset = ("float32", "small") if tuning is None else ("float64", "mini")
        schedule = allo.customize(benchmark.kernel(element, dataset))
        compare(schedule, lambda: benchmark.inputs(element, dataset), [tuning])

    in_a_child(run, [*seeds(2), None])


@pytest.mark.parametrize("answer", [0.0, -3.0, 1e30, float("nan")])
def test_absurd_answers_change_no_result(answer):
    def check(nest):
        schedule = allo.customize(nest.source)
        expected, actual, tuning = nest.arguments(), nest.arguments(), random_tuning(nest.seed)
        # Costs stay random and the thresholds low, or else no form would be chosen.
        tuning |= {name: [answer] for name in tuning if "cycles" not in name}
        schedule.build(target="interpreter")(*expected)
        Kernel(tuned_native(schedule.module, "native", tuning))(*actual)
        assert bits(actual) == bits(expected)

    check_each("absurd", program, NESTS[:12], check)
