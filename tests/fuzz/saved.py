"""Saved programs, damaged behind a checksum that is right, so that the damage is read.

The native code and its tables are left whole: loading a program trusts those.
"""

import functools
import struct
import tempfile
from pathlib import Path
from random import Random

import alluvion as allo
import alluvion.dataflow as df
from alluvion._native import Design, Launch
from examples.host_pipes.smooth import smooth
from tests.fuzz.mutations import NUMBERS, mutated
from tests.hls.designs import gemm
from tests.runtime.designs import scale
from tests.runtime.saved_format import rewritten, sealed, sections

RESERVED_BYTES = 1 << 35
"""A board's address space."""
SETTINGS = b"megahertz 100\nstallable true\nstalls 0.5\nseed 1\nmultiply 2\n"


@functools.cache
def corpus():
    programs = [df.build(region, target="emulator") for region in (smooth, scale)]
    programs.append(allo.customize(gemm).build("emulator"))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.alv") for number in range(len(programs))]
        for program, path in zip(programs, paths, strict=True):
            program.save(path)
        saved = [path.read_bytes() for path in paths]
    # With these the loader makes the hardware again, and then finds that its simulator is stale.
    hardware = rewritten(saved[-1], b"hardware", lambda _: SETTINGS)
    return [*saved, rewritten(hardware, b"harness", lambda _: b"0.0.1 0")]


def case(seed):
    random = Random(seed)
    data, donor = random.choice(corpus()), random.choice(corpus())
    name = random.choice([name for name in sections(data) if name not in (b"library", b"tables")])
    # Where the lengths of the section's name and of its contents are.
    start = data.index(struct.pack("<Q", len(name)) + name)
    match random.randrange(10):
        case 0:
            return sealed(data[: random.choice([start, start + random.randrange(30)])])
        case 1:
            place = start + random.choice([0, 8 + len(name)])
            length = struct.pack("<Q", random.choice(NUMBERS) % 2**64)
            return sealed(data[:place] + length + data[place + 8 : -4])
    other = sections(donor).get(name, b"").decode()
    return rewritten(data, name, lambda old: mutated(old.decode(), random, other).encode())


def check(data):
    try:
        design = Design.load(data)
        design.ports()
        Launch(design)
    except allo.ProgramError:
        # The loader reports its own panics as damage, but this call does not.
        return "to be renewed" if Design.needs_renewal(data) else "refused"
    return "loaded"
