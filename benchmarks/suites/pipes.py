"""Host pipes: an echo through a kernel, against an echo over two blocking queues.

One thread sends a window of items and then takes them back; a second thread echoes them.
"""

import queue
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import HostPipe, uint32
from alluvion.runtime import Run
from benchmarks.harness import Target, best_times, format_table
from tools.build_backend import cargo_build

# As in crates/runtime/examples/echo.rs.
WINDOW = 8192
BATCH = 1024


@df.region()
def echo():
    source: HostPipe[uint32, WINDOW]
    sink: HostPipe[uint32, WINDOW]

    @df.kernel(mapping=[1])
    def copy():
        while True:
            sink.put(source.get())


def from_rust(program) -> dict[str, float]:
    host = cargo_build("release", "--package=alluvion-runtime", "--example=echo")
    with tempfile.TemporaryDirectory() as directory:
        program.save(Path(directory, "echo.alv"))
        report = subprocess.check_output([host, Path(directory, "echo.alv")], text=True)
    return {name: float(figure) for name, figure in map(str.split, report.splitlines())}


def from_python(run: Run) -> dict[str, float]:
    there, back = queue.Queue(), queue.Queue()
    echoer = threading.Thread(target=lambda: [back.put(item) for item in iter(there.get, None)])
    write, read = run.pipes["source"].write, run.pipes["sink"].read
    items = list(range(WINDOW))
    batches = np.split(np.arange(WINDOW, dtype=np.uint32), WINDOW // BATCH)

    def singly(send, receive):
        for item in items:
            send(item)
        assert [receive() for _ in items] == items

    def in_batches(rounds=64):
        for _ in range(rounds):
            for batch in batches:
                write(batch)
            received = [read(BATCH) for _ in batches]
        assert received[-1][-1] == WINDOW - 1

    echoer.start()
    try:
        contenders = {
            "python_queue": lambda: singly(there.put, back.get),
            "python_singly": lambda: singly(write, read),
            "python_batches": in_batches,
        }
        times = best_times(contenders, rounds=100, budget_seconds=3)
    finally:
        there.put(None)
    times["python_batches"] /= 64
    return {name: seconds * 1e9 / WINDOW for name, seconds in times.items()}


def idle_percent() -> float:
    time.sleep(0.1)
    before = time.process_time()
    time.sleep(1)
    return 100 * (time.process_time() - before)


def run() -> list[Target]:
    program = df.build(echo, target="emulator")
    times = from_rust(program)
    with program.launch() as launched:
        times |= from_python(launched)
        idle = idle_percent()
    rows = [(name.replace("_", " "), nanoseconds) for name, nanoseconds in times.items()]
    print(format_table(["Echo of 4-byte items", "ns an item"], rows))

    def ratio(name: str, slower: str, faster: str, goal: float, **options) -> Target:
        return Target(f"Host pipe {name}", times[slower] / times[faster], goal, **options)

    return [
        ratio("from Rust, singly, over mutex queues", "mutex_singly", "pipe_singly", 5),
        ratio("from Rust, in batches, over mutex queues", "mutex_singly", "pipe_batches", 50),
        ratio("round trip, over mutex queues", "mutex_round_trip", "pipe_round_trip", 10),
        ratio("from Python, singly, over queue.Queue", "python_queue", "python_singly", 5),
        ratio(
            "arrays, Python's time over Rust's", "python_batches", "pipe_batches", 2, at_most=True
        ),
        Target("An idle design's use of a core", idle, 0.1, "%", at_most=True),
    ]
