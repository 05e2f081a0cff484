"""A report names the right cause, the right kernel and the right line."""

import re
import subprocess
import sys

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types
from alluvion.ir.types import Stateful, Stream, int32
from examples.systolic import subtract_mean
from tests.dataflow.random_networks import random_network
from tests.differential import seeds
from tests.report import designs
from tests.report.designs import N, ran, stages
from tests.timed.random_designs import random_design

ZEROS = np.zeros(N, np.int32)


def marked(place):
    with open(place.path) as file:
        return file.readlines()[place.line - 1].partition("  # ")[2].strip()


@pytest.mark.parametrize(
    "call, cause, kernel, line, words",
    [
        ([stages((40, 1, 1))], "trips", "load_0", "load", ""),
        ([stages((1, 40, 1))], "trips", "work_0", "work", ""),
        ([stages((30, 35, 40))], "trips", "store_0", "store", ""),
        ([stages((1, 40, 1), depth=1)], "trips", "work_0", "work", ""),
        ([stages((1, 40, 1), data_decides=True)], "trips", "work_0", "work", ""),
        ([designs.recurrence], "interval", "smooth_0", "recurrence", "`level` in the trip before"),
        (
            [designs.ports],
            "interval",
            "gather_0",
            "ports",
            "every 3 cycles, because it reads `a` 5",
        ),
        ([designs.feedback], "feedback", "square_0", "feedback", "`mix_0` → `square_0`"),
        ([designs.in_turn], "chain", "fill_0", "in turn", "`measure_0` → `fill_0`"),
        ([designs.polling], "trips", "slow_0", "polled", ""),
        ([designs.plain], "trips", "plain", "plain", "`S_i_k_j_1.i, k, S_i_k_j_1.j`"),
        ([designs.two_loops, ZEROS, 500, 10], "trips", "two_loops", "first", ""),
        ([designs.two_loops, ZEROS, 10, 500], "trips", "two_loops", "second", ""),
        ([designs.three_loops], "trips", "three_loops", "longest", "several parts"),
        ([designs.short_runs], "latency", "short_runs", "short runs", "starts 256 times"),
        ([designs.no_loops], "latency", "no_loops", "", "100% of the run"),
        ([designs.within_a_kernel], "interval", "recurrence.smooth_0", "recurrence", ""),
    ],
    ids=lambda value: value if isinstance(value, str) and "`" not in value else "",
)
def test_a_known_bottleneck(call, cause, kernel, line, words):
    module = ran(*call)
    report = module.report()
    found = report.bottleneck
    assert (found.cause, found.kernels[0], marked(found.place)) == (cause, kernel, line)
    assert words in found.text
    assert f"{module.cycles:,} cycles" in str(report).splitlines()[0]
    assert f"designs.py:{found.place.line}: " in str(report)
    assert len(str(report).splitlines()) < 12


def promised(report):
    """The depths that a report advises, and the cycles that it expects of them."""
    depths = re.findall(r"`(\w+)` a depth of (\d+)", report.bottleneck.advice)
    cycles = re.search(r"the run (?:takes|finishes in) ([\d,]+) cycles", str(report))[1]
    return {name: int(depth) for name, depth in depths}, int(cycles.replace(",", ""))


@pytest.mark.parametrize(
    "design, cause, streams",
    [
        (designs.bypass(), "shallow stream", {"short"}),
        (stages(depth=1), "shallow stream", {"raw", "cooked"}),
        (designs.bursts(False), "shallow stream", {"blocks"}),
        (designs.bursts(True), "shallow stream", {"blocks"}),
        (subtract_mean, "deadlock", {"waiting"}),
    ],
    ids=["bypass", "depth one", "bursts", "bursts that data decides", "deadlock"],
)
def test_the_advice_on_depth_comes_true(design, cause, streams):
    report = ran(design).report()
    depths, cycles = promised(report)
    assert (report.bottleneck.cause, set(depths)) == (cause, streams)
    assert any(name in report.bottleneck.place.text for name in streams)
    deepened = ran(design, depths=depths)
    assert deepened.cycles == cycles
    assert "Deeper streams would not help" in str(deepened.report())


def test_a_deadlock_that_no_depth_cures():
    found = ran(designs.never_starts).report().bottleneck
    assert (found.cause, set(found.kernels)) == ("deadlock", {"left_0", "right_0"})
    assert set(found.streams) == {"ping", "pong"}
    assert marked(found.place) == "never starts"
    assert found.advice.startswith("more depth would not help")
    assert "only hide the mistake" in ran(designs.writes_too_many).report().bottleneck.advice


def test_an_interval_that_the_schedule_chose():
    schedule = allo.customize(designs.plain)
    schedule.pipeline(schedule.get_loops()["S_i_k_j_1"]["j"], initiation_interval=3)
    assert "every 3 cycles, because its schedule asks" in ran(schedule).report().bottleneck.text


def test_a_report_is_of_the_call_as_it_was_and_changes_nothing():
    def countdown(counts: int32[1]) -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        while counts[0] > 0:
            counts[0] -= calls
        return calls

    module, counts = allo.customize(countdown).build(target="timed"), np.zeros(1, np.int32)
    with pytest.raises(RuntimeError, match="no report until"):
        module.report()
    for call in (1, 2, 3):
        counts[0] = 6000
        assert module(counts) == call
        assert str(module.report()).startswith(f"countdown: {module.cycles:,} cycles")
        assert f"for {6000 // call + 1:,} trips" in str(module.report())


def test_a_very_long_run():
    @df.region()
    def long(B: int32[1]):
        items: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def fast():
            for i in range(1_500_000):
                items.put(i)

        @df.kernel(mapping=[1], args=[B])
        def slow(b: int32[1]):
            for i, j in allo.grid(1_500_000, 100):
                if j == 0:
                    b[0] = items.get()

    assert "for 150,000,000 trips" in str(df.build(long, target="timed").report())


@pytest.mark.filterwarnings("ignore:.*never read")
@pytest.mark.parametrize("seed", seeds(6))
def test_a_random_design(seed):
    source, count = (random_network, random_design)[seed % 2](seed)
    inputs = np.arange(count, dtype=np.uint32) * 2654435761 + 1
    # The generators also make designs that are miswired, or that fail as they run.
    try:
        schedule = allo.customize(source, global_vars={"allo": allo, "df": df, **vars(types)})
    except allo.CompileError as error:
        assert error.code == "stream-ends", error
        return
    try:
        module = ran(schedule, inputs.copy())
    except (IndexError, AssertionError):
        return
    report = module.report()
    assert (report.bottleneck.cause == "deadlock") == (module.cycles is None)
    assert module.cycles is None or f": {module.cycles:,} cycle" in str(report)
    assert report.bottleneck.place.text in source and "NaN" not in report.html
    if not any(call in source for call in ("try_", "empty()", "full()")):
        deep = dict.fromkeys(re.findall(r"(\w+): Stream", source.partition("def top")[2]), 50_000)
        best = ran(schedule, inputs.copy(), depths=deep).cycles
        if module.cycles and best <= 0.9 * module.cycles:
            assert report.bottleneck.cause == "shallow stream"
        if "Deeper streams would not help" in str(report):
            assert best == module.cycles


def test_the_command(tmp_path):
    def report(*arguments):
        command = [sys.executable, "-m", "alluvion", "report", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    expected = ran(designs.ports).report()
    assert report(designs.__file__, "--top", "ports", "-o", "ports.html") == (0, f"{expected}\n")
    assert (tmp_path / "ports.html").read_text(encoding="utf-8") == expected.html

    (tmp_path / "loops.mlir").write_text(str(allo.customize(designs.two_loops).module))
    np.save(tmp_path / "A.npy", ZEROS)
    np.save(tmp_path / "first.npy", np.int32(700))
    assert "for 700 trips" in report("loops.mlir", "--input", "A.npy", "--input", "first.npy")[1]

    status, text = report(designs.__file__, "--top", "never_starts")
    assert status == 1 and "Bottleneck: Deadlock" in text
    status, text = report(designs.__file__)
    assert status == 1 and "--top must name" in text
