"""A host that checks the device's answers, its sub-buffers and its rectangles, against NumPy."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

context = cl.Context(cl.get_platforms()[0].get_devices())
queue, [device] = cl.CommandQueue(context), context.devices
random = np.random.default_rng(0)


def buffer_of(array, flags=0):
    return cl.Buffer(context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


def contents(buffer, like):
    found = np.empty_like(like)
    cl.enqueue_copy(queue, found, buffer)
    return found


def check_limits():
    """The least that OpenCL 3.0 asks of an embedded device with pipes and doubles."""
    assert device.mem_base_addr_align >= 1024 and device.local_mem_size >= 1024
    assert device.pipe_support and device.generic_address_space_support
    assert device.double_fp_config & cl.device_fp_config.FMA
    assert {"cl_khr_fp64", "cles_khr_int64"} <= set(device.extensions.split())


def check_sub_buffers(path):
    values = np.arange(96, dtype=np.int32)
    whole = buffer_of(values)
    x, y = whole.get_sub_region(128, 16), whole.get_sub_region(256, 16)
    program = cl.Program(context, [device], [Path(path).read_bytes()]).build()
    axpy = program.axpy
    axpy(queue, (1,), None, x, y, np.int32(10))
    values[64:68] += 10 * values[32:36]
    assert (contents(whole, values) == values).all()
    # The kernel writes `y`, which is a part of `whole`.
    with pytest.raises(cl.Error):
        axpy(cl.CommandQueue(context), (1,), None, whole, y, np.int32(10)).wait()
    assert (contents(whole, values) == values).all()
    assert y.offset == 256 and y.associated_memobject == whole

    only_read = buffer_of(values, cl.mem_flags.READ_ONLY)
    assert only_read.get_sub_region(0, 4).flags == only_read.flags
    for mistake, code in [
        (lambda: whole.get_sub_region(4, 4), "MISALIGNED_SUB_BUFFER_OFFSET"),
        (lambda: whole.get_sub_region(256, 129), "INVALID_VALUE"),
        (lambda: x.get_sub_region(0, 4), "INVALID_MEM_OBJECT"),
        (lambda: only_read.get_sub_region(0, 4, cl.mem_flags.READ_WRITE), "INVALID_VALUE"),
        (lambda: cl.enqueue_copy(queue, x, whole, src_offset=120, byte_count=9), "OVERLAP"),
    ]:
        with pytest.raises(cl.Error, match=code):
            mistake()


def random_box(array, size):
    """Its slices in NumPy's order, and its origin and pitches in OpenCL's."""
    start = random.integers(0, array.shape - size + 1).tolist()
    return tuple(map(slice, start, start + size)), start[::-1], array.strides[1::-1]


def check_rectangles():
    for _ in range(200):
        first, second = (
            random.integers(0, 256, shape, np.uint8) for shape in [(4, 5, 6), (3, 7, 9)]
        )
        one, two, size = buffer_of(first), buffer_of(second), random.integers(1, 4, 3)
        (here, origin, pitches), (there, other_origin, other_pitches) = (
            random_box(array, size) for array in (first, second)
        )
        region = size.tolist()[::-1]
        with_host = {"buffer_origin": origin, "buffer_pitches": pitches, "region": region}
        with_host |= {"host_origin": other_origin, "host_pitches": other_pitches}
        source = {"src_origin": origin, "src_pitches": pitches, "region": region}

        read, wanted = second.copy(), second.copy()
        wanted[there] = first[here]
        cl.enqueue_copy(queue, read, one, **with_host)
        cl.enqueue_copy(
            queue, two, one, **source, dst_origin=other_origin, dst_pitches=other_pitches
        )
        assert (read == wanted).all() and (contents(two, second) == wanted).all()

        cl.enqueue_copy(queue, one, second, **with_host)
        first[here] = second[there]
        beside, beside_origin, _ = random_box(first, size)
        try:
            cl.enqueue_copy(
                queue, one, one, **source, dst_origin=beside_origin, dst_pitches=pitches
            )
            assert not np.shares_memory(first[here], first[beside])
            first[beside] = first[here]
        except cl.Error as error:
            assert "OVERLAP" in str(error) and np.shares_memory(first[here], first[beside])
        assert (contents(one, first) == first).all()
    with pytest.raises(cl.Error, match="INVALID_VALUE"):
        cl.enqueue_copy(queue, second, one, **with_host | {"buffer_origin": (0, 0, 4)})


check_limits()
check_sub_buffers(sys.argv[1])
check_rectangles()
