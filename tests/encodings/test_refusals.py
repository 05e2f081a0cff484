"""Images that are kept and passed, and each mistake with its message."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.encoding import Device, Encoding, Image, Packed, Padded, Tiled
from alluvion.ir.types import Stateful, int4, int8, int32
from tests.helpers import draw

VALUES = draw(0, -8, 8, (10, 20), np.int8)


def add(A: int4[10, 20] @ Encoding(), B: int4[10, 20] @ Encoding(), plain: int4[10, 20]):
    for i, j in allo.grid(10, 20):
        B[i, j] = A[i, j] ^ plain[i, j]


def built(kernel, *rules, target="llvm"):
    schedule = allo.customize(kernel)
    schedule.place(Device("device", *rules))
    return schedule.build(target)


@pytest.fixture(scope="module")
def module():
    return built(add, Tiled(4, 8, 1))


def test_an_image_survives_being_kept(module, tmp_path):
    image = module.encode("A", VALUES)
    image.tofile(tmp_path / "image")
    saved = (tmp_path / "image").read_bytes()
    unaligned = Image(memoryview(b"?" + saved)[1:])
    for kept in (pickle.loads(pickle.dumps(image)), copy.deepcopy(image), saved, unaligned):
        B = np.zeros_like(VALUES)
        module(kept, B, np.zeros_like(VALUES))
        assert_array_equal(B, VALUES)
    assert pickle.loads(pickle.dumps(image)).layout == "Int(4)[10, 20] (tiles of 4x8)"


def test_any_array_can_be_encoded(module):
    expected = bytes(module.encode("A", VALUES))
    for given in (VALUES.tolist(), VALUES.astype(float), np.asfortranarray(VALUES)):
        assert bytes(module.encode("A", given)) == expected


def test_an_image_of_the_wrong_size_is_refused_by_name(module):
    short = module.encode("A", VALUES)[:-1]
    for attempt in (
        lambda: module(short, VALUES.copy(), VALUES),
        lambda: module.decode("A", short),
    ):
        with pytest.raises(ValueError, match="`A: .* image of 288 bytes, but was given 287"):
            attempt()


def test_an_image_of_the_wrong_layout_is_refused_by_name(module):
    other = built(add, Tiled(2, 8, 1), Padded(1)).encode("A", VALUES)
    with pytest.raises(ValueError, match=r"`B: .*\(tiles of 4x8\), but .*\(tiles of 2x8\)"):
        module(VALUES, other, VALUES)
    same_size = built(add, Tiled(12, 8, 1)).encode("A", VALUES)
    assert len(same_size) == module.sizeof("A")
    with pytest.raises(ValueError, match=r"`A: .*\(tiles of 12x8\)"):
        module.decode("A", same_size)
    with pytest.raises(ValueError, match=r"`plain: .*\(row-major\), but"):
        module(VALUES, VALUES.copy(), module.encode("A", VALUES))


def test_other_faults_of_images(module):
    image = module.encode("B", VALUES)
    with pytest.raises(ValueError, match="writes the argument `B.*read-only"):
        module(VALUES, bytes(image), VALUES)
    with pytest.raises(ValueError, match="`B` and `A` share memory"):
        module(image, image, VALUES)
    with pytest.raises(ValueError, match="word 0 of the image for the argument `A.* not a value"):
        module.decode("A", b"\x70" * 288)
    with pytest.raises(TypeError, match="flat bytes"):
        module.decode("A", VALUES)
    with pytest.raises(ValueError, match="no argument or result `plan`; did you mean `plain`"):
        module.sizeof("plan")
    with pytest.raises(IndexError, match=r"no element \[10, 0\]"):
        module.locate("A", (10, 0))


@pytest.mark.parametrize(
    "rules", [[Tiled(4, 8, 1)], [Packed(64)], [Packed(36), Padded(8)]], ids=str
)
def test_a_value_that_does_not_fit_is_refused(rules):
    values = VALUES.copy()
    values[9, 19] = 8
    with pytest.raises(ValueError, match=r"`A: .* cannot hold the value 8 at \[9, 19\]"):
        built(add, rules, target="interpreter").encode("A", values)


@pytest.mark.parametrize("target", ["llvm", "interpreter"])
def test_a_subscript_cannot_reach_the_padding(target):
    def pick(A: int4[10, 20] @ Encoding(), j: int32) -> int4:
        return A[3, j]

    module = built(pick, Tiled(4, 8, 1), Packed(64), target=target)
    assert module(VALUES, 19) == VALUES[3, 19]
    with pytest.raises(IndexError, match="index 20 .* axis 1 of `A`, which has size 20"):
        module(VALUES, 20)


@pytest.mark.parametrize("target", ["llvm", "interpreter", "vhls"])
def test_there_is_no_default_device(target):
    with pytest.raises(allo.CompileError, match=r"(?s)`A: .*no device.*def add.*s\.place\("):
        allo.customize(add).build(target)


def test_a_device_that_has_no_layout():
    with pytest.raises(allo.CompileError, match="`device` has no layout for `A.*4 bits.*word of 3"):
        built(add, Packed(3))
    with pytest.raises(allo.CompileError, match="more than the 16 GiB"):
        built(add, Tiled(2**34, 2**34, 1))


def test_state_cannot_have_two_layouts():
    def count() -> int8:
        seen: int8[4] @ Stateful @ Encoding() = 0
        seen[1] += 1
        return seen[1]

    def elsewhere() -> int8:
        return count()

    def top() -> int8:
        return count() + elsewhere()

    schedule = allo.customize(top)
    schedule.place(Device("one", Packed(32)))
    assert schedule.build()() == 3
    schedule.place(Device("other", Packed(64)), "elsewhere")
    with pytest.raises(allo.CompileError, match="both as 32-bit words and as 64-bit words"):
        schedule.build()


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (int8 @ Encoding(), "sizes are all known"),
        (int8[...] @ Encoding(), "sizes are all known"),
        (int8[4] @ Encoding() @ Encoding(), "only one encoding"),
    ],
)
def test_types_that_cannot_be_encoded(annotation, message):
    def kernel(A: annotation):
        pass

    with pytest.raises(allo.CompileError, match=message):
        allo.customize(kernel)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Encoding("matmull", operand=0), "unknown kind"),
        (lambda: Encoding("matmul"), "operand=0"),
        (lambda: Encoding("matmul", operand=3), "from 0 to 2"),
        (lambda: Tiled(0, 1, 1), "`m` of `Tiled` must be from 1"),
        (lambda: Packed(1.5), "must be an integer"),
        (lambda: Device(Packed(8)), "starts with its name"),
        (lambda: Device("d", Packed(8), Packed(16)), "only one `Packed`"),
        (lambda: Device("d", Packed), "expected Identity"),
        (lambda: allo.customize(add).place("npu"), "takes a `Device`"),
        (lambda: allo.customize(add).place(Device("d"), "ad"), "`ad`"),
    ],
)
def test_descriptions_are_checked(make, message):
    with pytest.raises((TypeError, ValueError, allo.ScheduleError), match=message):
        make()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('encoding = ["any"]', 'encoding = ["all"]', "malformed"),
        ('encoding = ["any"]', 'encoding = ["layouts", [["tiles", 0]]]', "does not suit"),
        ('encoding = ["any"]', 'encoding = ["layouts", [["cyclic", 5, 2]]]', "does not suit"),
        ('["packed", 64]', '["packed", 0]', "names no device"),
    ],
)
def test_malformed_text_is_refused(old, new, message):
    schedule = allo.customize(add)
    schedule.place(Device("device", Packed(64)))
    with pytest.raises(allo.CompileError, match=message):
        allo.LLVMModule(str(schedule.module).replace(old, new))
    with pytest.raises(allo.CompileError, match="run `specialize-encodings` first"):
        schedule.module.run_passes(["materialize-encodings"])
