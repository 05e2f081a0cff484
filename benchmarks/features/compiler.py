"""The compiler's jobs, and those of what it builds, from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, bfloat16, float32, int8, int32
from benchmarks.features import designs
from benchmarks.features.measure import Job, Work
from benchmarks.networks import graphs


def call(schedule: Any) -> Work:
    kernel = schedule.build()
    draw = np.random.default_rng(0).integers
    arrays = [draw(-7, 7, shape).astype(dtype) for _, dtype, shape in kernel.parameters]
    return partial(kernel, *arrays)


def scheduled(count: int) -> None:
    schedule = designs.nests(count)
    for n in range(count):
        schedule.reorder(f"j{n}", f"i{n}")
        schedule.split(f"i{n}", 4)
        schedule.pipeline(f"j{n}")


def text(schedule: Any, target: str) -> Work:
    return lambda: str(schedule.build(target=target))


def region_text(region: Any, target: str) -> Work:
    return lambda: str(df.build(region, target=target, mode=None))


def simulation(region: Any, target: str) -> Work:
    return partial(df.build(region, target=target), np.zeros(1, np.uint32))


def count_cycles(region: Any) -> Work:
    return lambda: df.build(region, target="timed").cycles


def coding(length: int, decodes: bool) -> Work:
    kernel, array = designs.packed(length).build(), np.ones(length, np.int8)
    encode = partial(kernel.encode, "A", array)
    return partial(kernel.decode, "A", encode()) if decodes else encode


def stages(count: int) -> Any:
    return graphs.pipeline(count, 64)


def job(feature: str, unit: str, usual: int, prepare: Callable[[int], Work]) -> Job:
    return Job(feature, "Python", unit, usual, prepare)


def streaming(feature: str, bytes_each: int, schedule: Callable[[int], Any]) -> Job:
    return Job(feature, "Python", "values", 10**6, lambda n: call(schedule(n)), bytes_each)


JOBS = [
    job("customize", "nests", 20, lambda n: partial(designs.nests, n)),
    job("customize and schedule", "nests", 20, lambda n: partial(scheduled, n)),
    job("build", "nests", 10, lambda n: designs.nests(n).build),
    streaming("call, int32", 4, partial(designs.increment, int32)),
    streaming("call, Fixed", 8, partial(designs.increment, Fixed(16, 8))),
    streaming("call, bfloat16", 2, partial(designs.increment, bfloat16)),
    job("print IR", "nests", 20, lambda n: designs.nests(n).module.text),
    job(
        "parse IR", "nests", 20, lambda n: partial(allo.Module.parse, str(designs.nests(n).module))
    ),
    job("print a table", "values", 10**5, lambda n: designs.lookup(n).module.text),
    job(
        "parse a table",
        "values",
        10**5,
        lambda n: partial(allo.Module.parse, str(designs.lookup(n).module)),
    ),
    job("HLS C++", "nests", 20, lambda n: text(designs.nests(n), "vhls")),
    job("HLS C++ of a region", "kernels", 100, lambda n: region_text(stages(n), "vitis_hls")),
    job("HLS C++ of a table", "values", 10**4, lambda n: text(designs.lookup(n), "vhls")),
    job("SystemVerilog", "nests", 20, lambda n: text(designs.nests(n), "verilog")),
    job("SystemVerilog of a region", "kernels", 100, lambda n: region_text(stages(n), "verilog")),
    job("SystemVerilog of a table", "values", 10**4, lambda n: text(designs.lookup(n), "verilog")),
    job("simulator, build", "kernels", 100, lambda n: partial(df.build, stages(n), "simulator")),
    job("simulator, run", "items", 10**5, lambda n: simulation(graphs.filters(8, n), "simulator")),
    job("timed, cycle count", "kernels", 100, lambda n: count_cycles(stages(n))),
    job("timed, run", "items", 10**4, lambda n: simulation(graphs.filters(8, n), "timed")),
    job("tensors, customize", "layers", 10, lambda n: partial(designs.layers, n)),
    job("tensors, build", "layers", 4, lambda n: designs.layers(n).build),
    job("tensors, HLS C++", "layers", 10, lambda n: text(designs.layers(n), "vhls")),
    job("tensors, SystemVerilog", "layers", 4, lambda n: text(designs.layers(n), "verilog")),
    job("relu(linear), float32", "rows", 100, lambda n: call(designs.dense(float32, n))),
    job("relu(linear), int8", "rows", 100, lambda n: call(designs.dense(int8, n))),
    job("relu(linear), int32", "rows", 100, lambda n: call(designs.dense(int32, n))),
    job("conv2d and maxpool", "images", 10, lambda n: call(designs.convolution(n))),
    job("layernorm, gelu, softmax", "rows", 100, lambda n: call(designs.normalisation(n))),
    Job("encode", "Python", "values", 10**6, partial(coding, decodes=False), bytes_each=1),
    Job("decode", "Python", "values", 10**6, partial(coding, decodes=True), bytes_each=1),
    streaming("call, encoded", 1, designs.packed),
]
