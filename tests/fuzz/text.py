"""IR text: a module that parses prints, parses again, and goes through each pass and back end."""

import contextlib
import functools
from pathlib import Path
from random import Random

import llvmlite.binding as llvm

import alluvion as allo
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.hls import HLSModule
from alluvion.ir.types import index, int32
from tests.dataflow.random_networks import random_network, random_torus
from tests.dataflow.test_random_networks import NAMES
from tests.differential import compiled, generate
from tests.encodings.test_layouts import RESOLVERS, Case
from tests.fuzz import compact
from tests.fuzz.mutations import mutated
from tests.hls import designs as hls_designs
from tests.runtime import designs as runtime_designs
from tests.schedules.random_schedules import KernelWriter, draw_step

RESERVED_BYTES = 0


def _scheduled(seed):
    random = Random(seed)
    names = {"allo": allo, "int32": int32, "index": index}
    schedule = allo.customize(KernelWriter(random).source(), global_vars=names)
    for _ in range(6):
        primitive, arguments = draw_step(random, schedule, [])
        with contextlib.suppress(allo.ScheduleError):
            getattr(schedule, primitive)(*arguments)
    schedule.partition("A", allo.Partition.Cyclic, dim=1, factor=2)
    return schedule


@functools.cache
def corpus():
    networks = [make(seed)[0] for make in (random_network, random_torus) for seed in range(3)]
    kernels = [hls_designs.gemm, hls_designs.numbers, hls_designs.floats, hls_designs.ring]
    schedules = [
        *compact.schedules(),
        *filter(None, (compiled(generate(seed)) for seed in range(8))),
        *(allo.customize(source, global_vars=NAMES) for source in networks),
        *map(allo.customize, [*kernels, runtime_designs.scale]),
        *map(_scheduled, range(6)),
        *(Case(resolver, 0).schedule() for resolver in RESOLVERS[-3:]),
    ]
    modules = [schedule.module for schedule in schedules]
    modules.append(modules[-1].run_passes(["specialize-encodings"]))
    modules.append(modules[-1].lower_encodings(wide=True))
    texts = [module.text(generic=number % 4 == 3) for number, module in enumerate(modules)]
    return [*texts, (Path(__file__).parents[2] / "examples/bfloat_gemm.mlir").read_text()]


def case(seed):
    random = Random(seed)
    # A short text is quick to try, so it is tried more often.
    text, donor = random.choices(corpus(), [1 / len(text) for text in corpus()], k=2)
    return mutated(text, random, donor)


def _llvm(module):
    text = module.lower_encodings(wide=False).llvm_text()
    if llvm.llvm_version_info < (22,):
        text = text.replace("void @llvm.coro.end", "i1 @llvm.coro.end")
    llvm.parse_assembly(text).verify()


def _passes(module, names):
    try:
        allo.Module.parse(str(module.run_passes(names)))
    except allo.CompileError as error:
        # A back end's passes leave marks that text may not hold.
        if "is internal to the compiler" not in str(error):
            raise


def _timed(module):
    with contextlib.suppress(allo.DeadlockError):
        return allo.Schedule(module).build("timed").cycles


def _stages(random):
    passes = random.sample([name for name, _ in allo.Module.passes()], 3)
    platform = random.choice(["vhls", "vitis_hls", "tapa", "catapult", "ihls", "xls"])
    return {
        ",".join(passes): lambda module: _passes(module, passes),
        "interpreter": lambda module: allo.Schedule(module).build("interpreter"),
        "listing": lambda module: str(allo.Schedule(module)),
        "llvm": _llvm,
        platform: lambda module: HLSModule(module, platform=platform),
        "verilog": lambda module: ScheduledHardware(module).hardware.modules(),
        "timed": _timed,
    }


def check(text):
    try:
        module = allo.Module.parse(text)
    except allo.CompileError as error:
        assert error.code != "internal", error
        return "refused"
    for generic in (False, True):
        assert str(allo.Module.parse(module.text(generic=generic))) == str(module)
    for name, stage in _stages(Random(text)).items():
        try:
            stage(module.copy())
        except allo.CompileError as error:
            # After a parse, the verifier's code means that a pass broke the module.
            assert error.code not in ("internal", "invalid-ir"), f"{name}: {error}"
    return "parsed"
