"""Every resolver and combination, on random arrays. `ENCODING_CASES` sets how many."""

import math
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.encoding import Device, Encoding, Identity, Packed, Padded, Tiled
from alluvion.ir.types import Fixed, Int, UInt, bfloat16, float16, float32, float64

CASES = int(os.environ.get("ENCODING_CASES", 25))
RESOLVERS = [
    "identity",
    "tiled",
    "padded",
    "packed",
    "banks",
    "tiled padded",
    "padded packed",
    "banks packed",
    "banks tiled padded packed",
]
REQUESTS = [Encoding(), *(Encoding("matmul", operand=operand) for operand in range(3))]


class Case:
    def __init__(self, resolver, seed):
        self.random = choose = random.Random(f"{resolver} {seed}")
        self.width = choose.choice(
            [1, 2, 4, 8, 12, 16, 32, 64, *choose.sample(range(3, 64), 6), 100]
        )
        self.signed = self.width > 1 and choose.random() < 0.5
        self.element = (Int if self.signed else UInt)(self.width)
        rank = choose.randint(1, 3)
        self.shape = tuple(choose.randint(1, (150, 14, 6)[rank - 1]) for _ in range(rank))
        self.request = choose.choice(REQUESTS)
        words = [bits for bits in (8, 16, 24, 32, 36, 64, 72, 128, 512) if bits >= self.width]
        rules = {
            "identity": Identity(),
            "tiled": Tiled(*(choose.choice([1, 2, 3, 4, 8]) for _ in range(3))),
            "padded": Padded(choose.choice([1, 3, 8, 24, 64]), choose.choice([None, None, 2])),
            "packed": Packed(choose.choice(words)),
        }
        self.device = Device("device", [rules[name] for name in resolver.split() if name in rules])
        axes = choose.sample(range(rank), choose.randint(1, rank)) if "banks" in resolver else []
        self.partitions = [(choose.randrange(3), axis + 1, choose.randint(1, 4)) for axis in axes]

    def values(self):
        low = -(1 << self.width - 1) if self.signed else 0
        flat = [low + self.random.getrandbits(self.width) for _ in range(math.prod(self.shape))]
        size = max(1, 1 << (self.width - 1).bit_length() >> 3)
        dtype = object if self.width > 64 else f"{'i' if self.signed else 'u'}{size}"
        return np.array(flat, dtype).reshape(self.shape)

    def schedule(self, encoded=True):
        """Reads and writes in order, and at subscripts that are known only as it runs."""
        names = "ijk"[: len(self.shape)]
        sizes = dict(zip(names, self.shape, strict=True))
        here = ", ".join(names)
        there = ", ".join(f"({name} * {name} + step) % {size}" for name, size in sizes.items())
        loops = "".join(
            f"{' ' * (4 + depth)}for {name} in range({size}):\n"
            for depth, (name, size) in enumerate(sizes.items())
        )
        source = (
            "def kernel(A: Array, B: Array, step: int) -> Array:\n"
            "    C: Array = 0\n"
            f"{loops}        C[{here}] = A[{here}] + B[{here}]\n"
            f"{loops}        B[{there}] ^= C[{here}] - A[{there}]\n"
            "    return C\n"
        )
        plain = self.element[self.shape]
        array = plain @ self.request if encoded else plain
        schedule = allo.customize(source, global_vars={"Array": array})
        if encoded:
            for name in "ABC":
                for partition in self.partitions:
                    schedule.partition(name, *partition)
            schedule.place(self.device)
        return schedule

    def check_results(self, module):
        A, B = self.values(), self.values()
        expected_B, given_B = B.copy(), B.copy()
        expected = self.schedule(encoded=False).build("interpreter")(A, expected_B, 3)
        assert_array_equal(module(A, given_B, 3), expected)
        assert_array_equal(given_B, expected_B)
        image = module.encode("B", B)
        assert_array_equal(module(module.encode("A", A), image, 3), expected)
        assert bytes(image) == bytes(module.encode("B", expected_B))


@pytest.mark.parametrize("resolver", RESOLVERS)
def test_elements_lie_apart_and_inside_and_come_back(resolver):
    for seed in range(CASES):
        case = Case(resolver, seed)
        module, values = case.schedule().build("interpreter"), case.values()
        layout, packed = module.layout("A"), "packed" in resolver
        assert module.sizeof("A") == layout.banks * layout.depth * layout.word_bytes
        # A slot of its own holds the element's sign as well.
        mask = (1 << (case.width if packed else 8 * layout.word_bytes)) - 1
        taken = expected = 0
        for index in np.ndindex(case.shape):
            bank, word, bit = module.locate("A", index)
            assert 0 <= bank < layout.banks and 0 <= word < layout.depth
            assert 0 <= bit <= layout.word_bits - case.width
            offset = 8 * (bank * layout.depth + word) * layout.word_bytes + bit
            assert not taken & mask << offset
            taken |= mask << offset
            expected |= (int(values[index]) & mask) << offset
        image = module.encode("A", values)
        assert bytes(image) == expected.to_bytes(module.sizeof("A"), "little"), seed
        assert_array_equal(module.decode("A", image), values, strict=True)


@pytest.mark.parametrize("target", ["llvm", "interpreter"])
@pytest.mark.parametrize("resolver", RESOLVERS)
def test_results_equal_the_unencoded_programs(resolver, target):
    for seed in range(CASES // 5):
        case = Case(resolver, seed)
        case.check_results(case.schedule().build(target))


@pytest.mark.parametrize("resolver", RESOLVERS)
def test_results_equal_the_unencoded_programs_in_cpp(resolver):
    for seed in range(CASES // 25):
        case = Case(resolver, seed)
        case.check_results(case.schedule().build("vhls", mode="csim"))


def placed(array, *rules, target="interpreter"):
    def keep(A: array):
        pass

    schedule = allo.customize(keep)
    schedule.place(Device("device", *rules))
    return schedule.build(target)


@pytest.mark.parametrize("word_bits", [8, 16, 32, 36, 64, 128, 512])
def test_every_width_packs_as_exact_arithmetic_does(word_bits):
    for width in range(1, min(word_bits, 64) + 1):
        case = Case("packed", width)
        case.width, case.signed, case.shape = width, width > 1 and case.signed, (531,)
        element, values = (Int if case.signed else UInt)(width), case.values()
        module = placed(element[531] @ Encoding(), Packed(word_bits))
        lanes, word_bytes = word_bits // width, module.layout("A").word_bytes
        words = (
            sum((int(value) % 2**width) << lane * width for lane, value in enumerate(group))
            for group in np.split(values, range(lanes, 531, lanes))
        )
        image = module.encode("A", values)
        assert bytes(image) == b"".join(word.to_bytes(word_bytes, "little") for word in words)
        assert_array_equal(module.decode("A", image), values)


@pytest.mark.parametrize("shape", [(10, 20), (131, 259), (3, 300_001)])
@pytest.mark.parametrize("operand", range(3))
def test_tiles_are_numpys_pad_reshape_and_transpose(shape, operand):
    module = placed(Int(16)[shape] @ Encoding("matmul", operand=operand), Tiled(m=4, n=8, k=16))
    values = np.random.default_rng(0).integers(-30000, 30000, shape, np.int16)
    rows, columns = [(4, 16), (16, 8), (4, 8)][operand]
    padded = np.pad(values, [(0, -shape[0] % rows), (0, -shape[1] % columns)])
    tiles = padded.reshape(-1, rows, padded.shape[1] // columns, columns)
    expected = tiles.transpose((2, 0, 3, 1) if operand == 1 else (0, 2, 1, 3))
    assert bytes(module.encode("A", values)) == expected.tobytes()
    assert_array_equal(module.decode("A", expected.tobytes()), values)


@pytest.mark.parametrize("rules", [[Packed(512)], [Tiled(4, 8, 16), Packed(64)]], ids=str)
def test_an_array_large_enough_for_threads(rules):
    module = placed(Int(12)[2100, 2050] @ Encoding("matmul", operand=1), *rules)
    values = np.random.default_rng(0).integers(-2048, 2048, (2100, 2050), np.int16)
    image, word_bytes = module.encode("A", values), module.layout("A").word_bytes
    for index in np.random.default_rng(1).integers(0, 2050, (200, 2)):
        _, word, bit = module.locate("A", index)
        found = int.from_bytes(image[word * word_bytes :][:word_bytes].tobytes(), "little") >> bit
        assert found % 4096 == values[tuple(index)] % 4096
    assert_array_equal(module.decode("A", image), values)
    values[-1, -1] = 2048
    with pytest.raises(ValueError, match="cannot hold the value 2048"):
        module.encode("A", values)


@pytest.mark.parametrize("target", ["llvm", "interpreter"])
@pytest.mark.parametrize("rule", [Tiled(2, 4, 8), Packed(64), Packed(200)], ids=repr)
@pytest.mark.parametrize("T", [float16, bfloat16, float32, float64, Fixed(11, 3)], ids=repr)
def test_floats_and_fixed_point_keep_their_values(T, rule, target):
    def double(A: T[5, 7] @ Encoding()) -> T[5, 7] @ Encoding():
        return A + A

    schedule = allo.customize(double)
    schedule.place(Device("device", rule))
    module = schedule.build(target)
    values = np.random.default_rng(0).integers(-100, 100, (5, 7)) / 8
    assert_array_equal(module(values).astype(float), 2 * values)
    assert_array_equal(module.decode("A", module.encode("A", values)).astype(float), values)
