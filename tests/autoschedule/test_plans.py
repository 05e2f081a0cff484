"""What `autoschedule` promises, on kernels whose bounds are known by counting."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.autoscheduler.config import AutoschedulerConfig
from alluvion.autoscheduler.passes import dataflow_optimization_pass
from alluvion.ir.types import Stream, float32, int8, int16, int32, uint8
from benchmarks.hardware import awkward

PRODUCT = awkward.product(37, 41, 29, 12)


def arguments_of(s):
    generator = np.random.default_rng(0)
    shapes = [(dtype, shape) for _, dtype, shape in s.build().parameters]
    return [generator.uniform(0, 100, shape).astype(dtype) for dtype, shape in shapes]


def outcome(module, arguments):
    copies = [each.copy() for each in arguments]
    module(*copies)
    return [each.tobytes() for each in copies]


def planned(kernel, target="timed", **request):
    """The schedule, its plan and its hardware, which gave the kernel's bits in those cycles."""
    s, plain = allo.customize(kernel), allo.customize(kernel)
    plan, arguments = s.autoschedule(**request), arguments_of(plain)
    hardware = s.build(target, **({"simulator": "icarus"} if target == "verilog" else {}))
    assert outcome(hardware, arguments) == outcome(plain.build(), arguments)
    assert plan.cycles == hardware.cycles
    exec(str(plan), {"s": plain, "allo": allo})
    assert str(plain.module) == str(s.module)
    return s, plan, hardware


@pytest.mark.parametrize("name", awkward.drawn(1))
def test_awkward_sizes_come_near_the_bound(name):
    design = awkward.drawn(1)[name]._replace(multipliers=12)
    _, plan, hardware = planned(design.kernel, budget=design.budget)
    (kind,) = design.budget
    assert getattr(hardware.resources, kind) <= 12
    assert design.bound <= plan.cycles <= (1.3 if design.is_chain else 1.15) * design.bound
    assert plan.bound == pytest.approx(design.bound, rel=0.02)


def test_the_plan_serves_every_target_and_is_the_same_each_time():
    s, plan, _ = planned(PRODUCT.kernel, "verilog", budget=PRODUCT.budget)
    assert plan.calls == allo.customize(PRODUCT.kernel).autoschedule(PRODUCT.budget).calls
    assert "of the 12 multipliers" in plan.limit
    A, B, C = arguments_of(s)
    s.build(target="vhls", mode="csim")(A, B, C)
    assert (C == A.astype(np.int32) @ B).all()


def test_options_become_the_defaults_of_the_build():
    s, plan, hardware = planned(PRODUCT.kernel, part="iCE40UP5K", frequency=24)
    assert (hardware.part.name, hardware.frequency) == ("iCE40UP5K", 24)
    assert hardware.resources.multipliers == 8 and plan.cycles < 37 * 41 * 29 / 7
    assert s.autoschedule({"multipliers": 8}).options == plan.options
    assert s.build(target="timed", frequency=12).frequency == 12


@pytest.mark.parametrize("kind", ["lookup_tables", "flip_flops"])
def test_a_budget_of_logic_holds(kind):
    plans = [planned(PRODUCT.kernel, budget={kind: most})[1] for most in (500, 2500)]
    assert getattr(plans[0].resources, kind) <= 500 < getattr(plans[1].resources, kind) <= 2500
    assert plans[1].cycles < plans[0].cycles / 2


def test_fewer_units_than_a_trip_needs_lengthen_its_interval():
    def polynomial(x: float32[64], y: float32[64]):
        for n in range(64):
            y[n] = (((x[n] * 2.1 + 1) * x[n] + 3) * x[n] + 5) * x[n]

    _, plan, hardware = planned(polynomial, budget={"float_multipliers": 2})
    assert hardware.resources.float_multipliers == 2 and plan.cycles < 2 * 64 + 50


def test_cycles_ask_for_the_smallest_design():
    _, plan, hardware = planned(PRODUCT.kernel, cycles=5000)
    assert plan.cycles <= 5000 and hardware.resources.multipliers <= 11


def test_a_filter_gets_line_buffers_where_those_are_smallest():
    def blur(image: uint8[62, 82], out: uint8[60, 80]):
        for y, x in allo.grid(60, 80):
            total: int32 = 0
            for r, c in allo.grid(3, 3):
                total += image[y + r, x + c]
            out[y, x] = total >> 3

    _, plan, _ = planned(blur, cycles=5300)
    assert "reuse_at" in str(plan) and plan.cycles <= 5300


def layers(x: int8[200, 16], v: int16[12, 16], w: int16[4, 12], y: int32[200, 4]):
    for n in range(200):
        hidden: int8[12]
        for h in range(12):
            total: int32 = 0
            for k in range(16):
                total += x[n, k] * v[h, k]
            hidden[h] = min(max(total >> 6, 0), 127)
        for o, h in allo.grid(4, 12):
            y[n, o] += hidden[h] * w[o, h]


@pytest.mark.parametrize("interval", [1, 4, 20, 100])
def test_an_interval_is_between_two_frames(interval):
    _, plan, hardware = planned(layers, interval=interval)
    assert plan.interval <= interval and plan.cycles < 200 * interval + 100
    assert hardware.resources.multipliers <= 1.8 * 240 / interval


def test_only_reassociate_reorders_a_sum():
    def dot(x: float32[2000], y: float32[2000], out: float32[1]):
        for n in range(2000):
            out[0] += x[n] * y[n]

    budget = {"float_multipliers": 16, "float_adders": 16}
    _, in_order, _ = planned(dot, budget=budget)
    assert "reassociate=True" in in_order.limit
    s, arguments = allo.customize(dot), arguments_of(allo.customize(dot))
    plan = s.autoschedule(budget, reassociate=True)
    assert plan.cycles < in_order.cycles / 8
    hardware = s.build(target="verilog", simulator="icarus")
    assert outcome(hardware, arguments) == outcome(s.build(), arguments)
    x, y, out = arguments
    expected = out + x.astype(float) @ y
    hardware(x, y, out)
    assert out == pytest.approx(expected, rel=1e-5)


def test_it_keeps_what_the_user_has_scheduled():
    s = allo.customize(awkward.two_layers(16, 24, 20, 12, 8).kernel)
    s.pipeline("k", initiation_interval=2)
    s.partition("W", allo.Partition.Cyclic, dim=1, factor=3)
    calls = "\n".join(s.autoschedule({"multipliers": 8}).calls)
    assert "S_m_n_h_2" in calls and "S_m_h_0" not in calls and '"W"' not in calls
    assert s.build(target="timed").loops[0].interval == 2


def test_rows_whose_length_data_decides_are_left_alone():
    def ragged(A: int16[16, 16], lengths: int32[16], out: int32[16]):
        for i in range(16):
            for k in range(lengths[i]):
                out[i] += A[i, k] * A[i, k]

    plan = allo.customize(ragged).autoschedule({"multipliers": 8})
    assert (plan.calls, plan.cycles) == ([], None)


def test_the_kernels_of_a_region_share_the_budget():
    @df.region()
    def top(A: int16[20, 32], x: int16[32], out: int32[20]):
        sums: Stream[int32, 4]

        @df.kernel()
        def multiply():
            for i in range(20):
                total: int32 = 0
                for k in range(32):
                    total += A[i, k] * x[k]
                sums.put(total)

        @df.kernel()
        def store():
            for i in range(20):
                out[i] = sums.get()

    s = df.customize(top)
    before, (A, x, out) = s.build(target="timed").cycles, arguments_of(s)
    plan = s.autoschedule({"multipliers": 8})
    hardware = s.build(target="verilog", simulator="icarus")
    hardware(A, x, out)
    assert (out == A.astype(np.int32) @ x).all()
    assert hardware.cycles == plan.cycles < before / 3 and plan.resources.multipliers <= 8


def test_large_arrays_in_external_memory_come_in_blocks():
    design = awkward.product(48, 64, 1100, 16)
    request = {"budget": design.budget | {"block_rams": 200}, "interface": "axi"}
    _, plan, hardware = planned(design.kernel, **request)
    assert "buffer_at" in str(plan) and plan.cycles < 1.25 * design.bound
    assert hardware.resources.block_rams <= 200


@pytest.mark.parametrize(
    ("asked", "message", "nearest"),
    [
        ({"budget": {"multipliers": 0}}, "takes 1 of the 0 multipliers", {"multipliers": 1}),
        ({"budget": {"multipliers": 2}, "cycles": 100}, "the fastest has 22", None),
    ],
)
def test_an_impossible_request_gives_the_nearest_possible(asked, message, nearest):
    s = allo.customize(PRODUCT.kernel)
    before = str(s)
    with pytest.raises(allo.ScheduleError, match=message) as refusal:
        s.autoschedule(**asked)
    assert str(s) == before and refusal.value.code == "budget"
    met = {"budget": nearest} if nearest else {"cycles": int(refusal.value.attainable)}
    assert s.autoschedule(**asked | met).cycles


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({}, ValueError, "needs a `budget`"),
        ({"part": "ecp5"}, ValueError, "a chip as `part`"),
        ({"budget": {"multiplier": 3}}, allo.ScheduleError, "did you mean `multipliers`"),
        ({"budget": {"multipliers": -1}}, ValueError, "must be from 0"),
        ({"budget": {"multipliers": 1.5}}, TypeError, "must be an integer"),
        ({"budget": 64}, TypeError, "must be a dictionary"),
        ({"cycles": 5, "interval": 5}, ValueError, "not for both"),
        ({"cycles": 10**6, "target": "timed"}, TypeError, "no option 'target'"),
        ({"cycles": 10**6, "frequency": 0}, allo.ScheduleError, "frequency must be"),
        ({"interval": 5}, allo.ScheduleError, "one loop of known length"),
    ],
)
def test_bad_requests(asked, error, message):
    with pytest.raises(error, match=message):
        allo.customize(awkward.two_layers(4, 4, 4, 4, 1).kernel).autoschedule(**asked)


@pytest.mark.parametrize("kind", ["graph", "node", "combined"])
def test_allos_entry_point(kind):
    s = allo.customize(awkward.product(16, 24, 8, 0, is_float=True).kernel)
    config = AutoschedulerConfig.builder().with_kind(kind).with_dsp_limit(32).enable_verify()
    made, arguments = dataflow_optimization_pass(s, config), arguments_of(s)
    assert outcome(made.build(), arguments) == outcome(s.build(), arguments)
    assert made.build(target="timed").resources.float_multipliers == (1 if kind == "graph" else 8)
