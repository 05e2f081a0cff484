"""The runtime's jobs from Python, from Rust, and from C through OpenCL."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import alluvion.dataflow as df
from alluvion import runtime
from alluvion.ir.types import int32
from benchmarks.features import designs
from benchmarks.features.designs import WINDOW
from benchmarks.features.measure import Command, Job, Work
from benchmarks.harness import C_COMPILER
from tools.build_backend import cargo_build


def load(path: Path, _: int) -> Work:
    return partial(runtime.load, path)


def launches(path: Path, count: int) -> Work:
    program, arrays = runtime.load(path), np.zeros((2, 1), np.int32)

    def launch_all() -> None:
        for _ in range(count):
            program(*arrays)

    return launch_all


def buffers(path: Path, length: int) -> Work:
    return partial(runtime.load(path), np.ones(length, np.int32), np.ones(length, np.int32))


def singly(path: Path, windows: int) -> Work:
    program, items = runtime.load(path), list(range(WINDOW))

    def echo() -> None:
        with program.launch() as run:
            write, read = run.pipes["source"].write, run.pipes["sink"].read
            for _ in range(windows):
                for item in items:
                    write(item)
                assert [read() for _ in items] == items

    return echo


def batches(path: Path, windows: int) -> Work:
    program, items = runtime.load(path), np.arange(WINDOW, dtype=np.uint32)

    def echo() -> None:
        source, sink = program.create_pipe("source"), program.create_pipe("sink")
        with program.launch(source, sink):
            for _ in range(windows):
                source.write(items)
                assert sink.read(WINDOW)[-1] == WINDOW - 1

    return echo


def on_board(schedule: Any) -> Any:
    return schedule.build(target="emulator")


# Each job's Python host, whose name the other hosts take too, and its program for a size.
TASKS: list[tuple[str, str, int, Callable[[Path, int], Work], Callable[[int], Any]]] = [
    ("load a program", "table values", 10**5, load, lambda n: on_board(designs.lookup(n))),
    ("launch", "launches", 100, launches, lambda _: on_board(designs.increment(int32, 1))),
    ("buffers", "values", 10**6, buffers, lambda n: on_board(designs.increment(int32, n))),
    ("pipes, singly", "Ki items", 20, singly, lambda _: df.build(designs.echo, "emulator")),
    (
        "pipes, batches",
        "Ki items",
        500,
        batches,
        lambda _: df.build(designs.dynamic_echo, "emulator"),
    ),
]


def jobs(directory: Path) -> list[Job]:
    c_host = directory / "host"
    source = Path(__file__).with_name("host.c")
    subprocess.run([*C_COMPILER, source, "-o", c_host, "-lOpenCL"], check=True)
    commands: dict[str, Command] = {
        "Rust": [cargo_build("release", "--package=alluvion-runtime", "--example=features")],
        "C": ["env", f"OCL_ICD_VENDORS={runtime.icd_path()}", c_host],
    }

    def prepare(interface: str, host: Any, build: Callable[[int], Any], size: int) -> Work:
        path = directory / f"{host.__name__}{size}.alv"
        if not path.exists():
            build(size).save(path)
        if interface == "Python":
            return host(path, size)
        return [*commands[interface], path, host.__name__, str(size)]

    def save(length: int) -> Work:
        schedule = designs.lookup(length)
        return lambda: on_board(schedule).save(directory / "saved.alv")

    return [Job("build and save a program", "Python", "table values", 10**5, save)] + [
        Job(feature, interface, unit, usual, partial(prepare, interface, host, build))
        for feature, unit, usual, host, build in TASKS
        for interface in ("Python", *commands)
    ]
