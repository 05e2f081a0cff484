"""Makes a stray access to memory crash, and makes a crash fail one test and not the whole run."""

import ctypes
import faulthandler
import mmap
import multiprocessing
import traceback

import numpy as np

from alluvion.backend.llvm import processors
from tests.shrinking import shrinking

# Each has other instructions for a partial vector: none, masks in vectors, and mask registers.
PROCESSORS = [name for name in processors() if name in ("x86-64", "x86-64-v3", "native")]

_mprotect = ctypes.CDLL(None).mprotect


def beside_a_wall(array, wall_first):
    """A copy that touches a page which may be neither read nor written."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        return array
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert _mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = page if wall_first else page + room - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class SeedFailed(AssertionError):
    def __init__(self, seed, failure):
        super().__init__(f"seed {seed}: {failure}")
        self.seed = seed


def check_each(name, make_program, seeds, check):
    """`check`s each seed's program in a child process, and shrinks the first that fails."""
    try:
        return in_a_child(lambda seed: check(make_program(seed)), seeds)
    except SeedFailed as failure:
        program = make_program(failure.seed)
        with shrinking(
            f"{name}-{failure.seed}", program.source, lambda source: check(program.edited(source))
        ):
            raise


def in_a_child(job, seeds):
    """The result of `job` for each seed, from a forked process. A failure names its seed."""
    import llvmlite.binding  # noqa: F401  Imported once here, and not once in each child.

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        faulthandler.disable()
        for seed in seeds:
            try:
                sender.send((job(seed), None))
            except Exception:
                sender.send((None, traceback.format_exc()))

    child, results = context.Process(target=work), []
    child.start()
    sender.close()
    try:
        for seed in seeds:
            try:
                result, failure = receiver.recv()
            except EOFError:
                child.join()
                result, failure = None, f"the process died with status {child.exitcode}"
            if failure:
                raise SeedFailed(seed, failure)
            results.append(result)
    finally:
        child.kill()
        child.join()
    return results
