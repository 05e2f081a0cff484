"""Arrays that stay in external memory: what is chosen for each, and what that costs in cycles."""

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion.backend.axi import MemoryModel
from alluvion.ir.types import HostPipe, Stateful, Stream, int32, int64, uint8
from benchmarks.hardware import external
from tests.helpers import draw

N = 4096
# What a run takes before its first element and after its last.
ENDS = 400


def run(schedule, *arguments, hardware=True, **options):
    """The timed module, after a call that agrees with the CPU and with the SystemVerilog."""
    schedule = schedule if isinstance(schedule, allo.Schedule) else allo.customize(schedule)
    targets = {"simulator": {}, "timed": options | {"interface": "axi"}}
    if hardware:
        targets["verilog"] = targets["timed"] | {"optimize": False}
    modules, seen = [schedule.build(target, **own) for target, own in targets.items()], []
    for module in modules:
        copies = [np.copy(each) if np.ndim(each) else each for each in arguments]
        result = module(*copies)
        seen.append(
            [np.asarray(each).tobytes() for each in [*copies, 0 if result is None else result]]
        )
    assert all(each == seen[0] for each in seen)
    assert modules[1].cycles == modules[-1].cycles
    return modules[1]


def ways(module):
    found = {}
    for access in module.axi.accesses:
        found.setdefault(access.array, set()).add(access.way)
    return found


def moved(module, action):
    return sum(port.bytes for port in module.profile.ports if port.action == action)


def vectors(count, length=N):
    return [draw(seed, 0, length, length, np.int32) for seed in range(count)]


def test_a_plain_loop_takes_an_element_a_cycle_and_moves_only_what_it_touches():
    a, b, out = vectors(3)
    module = run(external.add, a, b, out[:1001])
    assert ways(module) == dict.fromkeys(["a", "b", "out"], {"bursts"})
    assert module.cycles < 1001 + ENDS
    word = module.axi.bus_width // 8
    assert 2 * 4004 <= moved(module, "read") < 2 * (4004 + word)
    assert 4004 <= moved(module, "write") < 4004 + word


@pytest.mark.parametrize("ports, beats", [({}, 2), ({"b": "second"}, 1)])
def test_an_unrolled_loop_runs_at_the_models_bandwidth(ports, beats):
    s, length = allo.customize(external.add), 2**16
    s.unroll("n", 16)
    memory = MemoryModel(share=0.5, write_burst=0)
    module = run(
        s, *vectors(3, length), hardware=bool(ports), bus_width=512, ports=ports, memory=memory
    )
    assert 0 < module.cycles - 2 * beats * length // 16 < ENDS
    report = module.report()
    assert report.bottleneck.cause == "memory" and "bandwidth" in report.bottleneck.text
    assert "The reads of `gmem`" in str(report)


def test_latency_is_paid_once_and_is_exact():
    cycles = [
        run(external.add, *vectors(3, 16), hardware=False, memory={"latency": each}).cycles
        for each in (76, 176)
    ]
    assert cycles[1] - cycles[0] == 100


def test_a_window_reads_each_element_once():
    image = draw(0, 0, 256, (20, 300), np.uint8)
    module = run(external.blur(20, 300), image, np.zeros((16, 296), np.uint8))
    assert ways(module)["image"] == {"window", "bursts"}
    assert moved(module, "read") == image.size and module.cycles < image.size + 300 + ENDS


def test_a_full_frame_needs_no_room_on_the_chip():
    module = allo.customize(external.blur(1080, 1920)).build("timed", interface="axi")
    assert module.resources.block_rams < 20


def test_cycles_need_no_call_unless_data_or_a_size_decides_them():
    def framed(image: uint8[100, 203], out: uint8[100, 203]):
        for y, x in allo.grid(98, 201):
            out[y + 1, x + 1] = image[y : y + 3, x : x + 3].sum() >> 3

    def fixed_gather(places: int32[N], table: int32[1 << 20], out: int32[N]):
        for n in range(N):
            out[n] = table[places[n]]

    s = allo.customize(framed)
    timed = s.build("timed", interface="axi")
    cycles, report = timed.cycles, str(timed.report())
    assert timed.is_regular and f"{cycles:,}" in report
    assert cycles == run(s, *draw(0, 0, 255, (2, 100, 203), np.uint8)).cycles
    for kernel in (fixed_gather, external.copy):
        assert allo.customize(kernel).build("timed", interface="axi").cycles is None


def test_a_steady_state_is_jumped_over():
    def copy(given: int32[1 << 30], out: int32[1 << 30]):
        for n in range(1 << 30):
            out[n] = given[n]

    timed = allo.customize(copy).build("timed", interface="axi")
    assert 0 < timed.cycles - (1 << 30) < 300
    assert [port.bytes for port in timed.profile.ports] == [1 << 32] * 2


def test_a_sum_that_starts_at_zero_is_stored_once():
    def taps(x: int32[N + 6], h: int32[7], y: int32[N]):
        for n in range(N):
            y[n] = 0
            for t in range(7):
                y[n] += h[t] * x[n + t]

    module = run(taps, *vectors(1, N + 6), *vectors(1, 7), *vectors(1))
    assert ways(module)["y"] == {"bursts"} and module.cycles < 7 * N + ENDS


def test_a_gather_has_many_requests_in_flight():
    module = run(external.gather, *vectors(3), hardware=False)
    assert ways(module)["table"] == {"gather"} and module.cycles < 1.45 * N + ENDS
    assert "words in flight" in module.loop_report()


@pytest.mark.parametrize("bins", [3, 300, 50_000])
def test_scattered_updates_see_each_other(bins):
    keys = draw(0, 0, bins, 3000, np.int32)
    # Keys that lie a log's length apart push each other out of it.
    keys[::2] = keys[::2] % 3 * 2048
    module = run(external.histogram, keys, np.zeros(50_000, np.int32), hardware=bins == 300)
    assert ways(module)["counts"] == {"log", "scatter"}


def test_a_search_fetches_each_frontier_ahead():
    arguments, edges = external.search_arguments(3000, 8)
    module = run(external.search, *arguments)
    assert ways(module)["level"] >= {"log"} and module.cycles < 4 * edges


def test_short_rows_follow_each_other_with_no_gap():
    starts, columns = external.graph(1500, 5)
    values, x, y = draw(0, -9, 9, len(columns), np.int32), *vectors(2, 1500)
    module = run(external.sparse, starts, columns, values, x, y)
    assert (np.diff(starts) == 0).any() and module.cycles < 2 * len(columns) + ENDS


def test_a_chase_waits_for_memory_and_the_report_says_so():
    def chase(links: int32[...], steps: int32) -> int32:
        place: int32 = 0
        for _ in range(steps):
            place = links[place]
        return place

    module = run(chase, vectors(1, 100_000)[0], 50)
    assert ways(module) == {"links": {"cache"}} and "its own value" in module.loop_report()
    bottleneck = module.report().bottleneck
    assert bottleneck.cause == "memory" and "latency" in bottleneck.text
    assert "links[place]" in bottleneck.place.text


def test_small_arrays_that_are_used_again_are_copied_unless_overruled():
    def product(a: int32[12, 12], b: int32[12, 12]) -> int32[12, 12]:
        return a @ b

    a, b = (each.reshape(12, 12) for each in vectors(2, 144))
    module = run(product, a, b)
    assert ways(module)["b"] == {"copy"} and moved(module, "read") <= 3 * a.nbytes
    assert ways(run(product, a, b, hardware=False, arrays={"b": "stream"}))["b"] != {"copy"}


def test_kernels_that_share_a_port_take_turns():
    @df.region()
    def top(table: int64[4, 512], sums: int64[4]):
        @df.kernel(mapping=[4])
        def row():
            total: int64 = 0
            for n in range(512):
                total += table[df.get_pid(), n]
            sums[df.get_pid()] = total

    table = draw(0, 0, 99, (4, 512), np.int64)
    module = run(df.customize(top), table, np.zeros(4, np.int64), bus_width=64)
    ends = [module.profile.kernels[f"row_{n}"].finish for n in range(4)]
    assert max(ends) - min(ends) < 100 and module.cycles < table.size * 8 / 7 + ENDS


def test_overlapped_stages_hand_over_an_array_in_memory():
    def stages(a: int32[16, 64], middle: int32[16, 64], out: int32[16, 64]):
        for i, j in allo.grid(16, 64):
            middle[i, j] = a[i, j] + 1
        for y, x in allo.grid(16, 64):
            out[y, x] = middle[y, 63 - x] * 2

    s = allo.customize(stages)
    s.dataflow("stages")
    arrays = [each.reshape(16, 64) for each in vectors(3, 1024)]
    for way in ("stream", "cache"):
        run(s, *arrays, arrays={"middle": way}, memory={"write_latency": 300})


def test_tiles_load_and_leave_while_others_are_multiplied():
    a, b = (draw(seed, -128, 128, (32, 32), np.int8) for seed in range(2))
    s, arrays = external.tiled_product(32, 16, 2), dict.fromkeys("abc", "stream")
    module = run(s, a, b, np.zeros((32, 32), np.int32), arrays=arrays)
    assert "`sums` is a double buffer" in module.loop_report()
    assert module.cycles < 1.15 * 32**3 / 4 + 2 * ENDS


def test_state_depths_and_deadlocks():
    @df.region()
    def top(a: int32[...], out: int32[...]):
        direct: Stream[int32, 1]
        late: Stream[int32, 1]

        @df.kernel()
        def send():
            calls: int32 @ Stateful = 0
            calls += 1
            for n in range(len(a)):
                direct.put(a[n] + calls)
            late.put(calls)

        @df.kernel()
        def receive():
            first: int32 = late.get()
            for n in range(len(a)):
                out[n] = direct.get() + first

    s, (a, out) = df.customize(top), vectors(2, 40)
    timed = s.build("timed", interface="axi")
    for module in (timed, s.build("verilog", interface="axi")):
        with pytest.raises(allo.DeadlockError, match="`direct`"):
            module(a, out)
    depths = timed.size_streams(a, out)
    assert set(depths) == {"direct", "late"}
    module = s.build("verilog", interface="axi", depths=depths)
    for call in (1, 2):
        module(a, out)
        assert (out == a + 2 * call).all() and module.cycles == depths.cycles


def test_a_subscript_out_of_range_is_a_fault_on_the_users_line():
    places, table, out = vectors(3, 20)
    places[7] = 20
    with pytest.raises(IndexError, match="table"):
        allo.customize(external.gather).build("timed", interface="axi")(places, table, out)


def test_the_board_has_the_same_ports(tmp_path):
    @df.region()
    def top(table: uint8[256], count: int32, seen: int32[...]):
        keys: HostPipe[uint8, 4]
        values: HostPipe[uint8, 4]

        @df.kernel()
        def look_up():
            for n in range(count):
                key: uint8 = keys.get()
                seen[n] = key
                values.put(table[key])

    module = df.build(top, target="verilog", interface="axi", ports={"seen": "log"})
    module.save(tmp_path / "top.alv")
    table, keys = draw(0, 0, 256, 256, np.uint8), [3, 200, 3, 77]
    for program in (module, runtime.load(tmp_path / "top.alv")):
        seen = np.zeros(4, np.int32)
        with program.launch(table, 4, seen) as started:
            for key in keys:
                started.pipes["keys"].write(key)
                assert started.pipes["values"].read() == table[key]
        assert seen.tolist() == keys
    assert ways(module)["table"] == {"copy"}
