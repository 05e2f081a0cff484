# mypy: disable-error-code="valid-type,index"
"""Packing arrays into devices' layouts and back, beside NumPy; and the words of a wide port."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import alluvion as allo
from alluvion.encoding import Device, Encoding, Packed, Rule, Tiled, alveo_u250
from alluvion.ir.types import Int, float32, int4, int8
from benchmarks.harness import Target, best_times, format_table

BYTES = 64 << 20
Array = NDArray[Any]
Expression = Callable[[Array], Array]
Row = list[str | float]


def build(array: Any, rule: Rule) -> Any:
    def keep(A: array) -> None:
        pass

    schedule = allo.customize(keep)
    schedule.place(Device("device", rule))
    return schedule.build()


def race(
    title: str,
    module: Any,
    values: Array,
    encoders: list[Expression],
    decoders: list[Expression],
) -> list[Row]:
    """For each direction: our time, the best of NumPy's and a plain copy's, in milliseconds."""
    image = np.asarray(module.encode("A", values))
    rows: list[Row] = []
    for direction, given, expected, rivals in (
        ("encode", values, image, encoders),
        ("decode", image, values, decoders),
    ):
        contenders = {f"NumPy {n}": partial(rival, given) for n, rival in enumerate(rivals)}
        contenders["alluvion"] = partial(getattr(module, direction), "A", given)
        for name, contender in contenders.items():
            if contender().tobytes() != expected.tobytes():
                raise AssertionError(f"{name} gave other bytes for {direction}, {title}")
        seconds = best_times(contenders | {"copy": values.copy})
        ours, copy = seconds.pop("alluvion"), seconds.pop("copy")
        rows.append([f"{direction}, {title}", 1e3 * ours, 1e3 * min(seconds.values()), 1e3 * copy])
    return rows


def tiled(element: Any, dtype: Any, operand: int) -> list[Row]:
    # Neither size is a multiple of a tile's, so both are padded.
    height, width = 8190, BYTES // 8192 // np.dtype(dtype).itemsize - 3
    values = np.random.default_rng(0).integers(-128, 128, (height, width), np.int8).astype(dtype)
    rows, columns = [(4, 16), (16, 8)][operand]
    order = [(0, 2, 1, 3), (2, 0, 3, 1)][operand]
    split = np.array([-(-height // rows), rows, -(-width // columns), columns])

    def encode(array: Array) -> Array:
        padded = np.pad(array, [(0, -height % rows), (0, -width % columns)])
        return np.ascontiguousarray(padded.reshape(split).transpose(order))

    def decode(image: Array) -> Array:
        tiles = image.view(dtype).reshape(split[list(order)]).transpose(np.argsort(order))
        return tiles.reshape(split[0] * rows, -1)[:height, :width]

    module = build(element[height, width] @ Encoding("matmul", operand=operand), Tiled(4, 8, 16))
    return race(f"{np.dtype(dtype)} tiles of operand {operand}", module, values, [encode], [decode])


def nibbles() -> list[Row]:
    values = np.random.default_rng(0).integers(-8, 8, BYTES, np.int8)

    def encode_by_strides(array: Array) -> Array:
        return array[0::2] & 15 | array[1::2] << 4

    def encode_by_pairs(array: Array) -> Array:
        pairs = array.view(np.uint16) & 0x0F0F
        pairs |= pairs >> 4
        return pairs.astype(np.uint8)

    def decode_by_strides(image: Array) -> Array:
        array = np.empty(BYTES, np.int8)
        np.right_shift(image.view(np.int8) << 4, 4, out=array[0::2])
        np.right_shift(image.view(np.int8), 4, out=array[1::2])
        return array

    def decode_by_pairs(image: Array) -> Array:
        pairs = image.astype(np.uint16)
        pairs *= 0x11
        pairs &= 0x000F
        pairs |= (image >> 4).astype(np.uint16) << 8
        array = pairs.view(np.int8)
        array ^= 8
        array -= 8
        return array

    every_byte = np.arange(256, dtype=np.uint8).view(np.int8)
    table = np.stack([every_byte << 4 >> 4, every_byte >> 4], axis=1).view(np.uint16).ravel()
    module = build(int4[BYTES] @ Encoding(), Packed(512))
    decoders = [decode_by_strides, decode_by_pairs, table.take]
    return race("int4 in 512 bits", module, values, [encode_by_strides, encode_by_pairs], decoders)


def twelve_bits(word_bits: int) -> list[Row]:
    lanes, limbs = word_bits // 12, word_bits // 16
    words = BYTES // 2 // lanes
    values = np.random.default_rng(0).integers(-2048, 2048, words * lanes, np.int16)
    # Each element lies in one 16-bit limb of its word, or across two.
    places = [(lane, *divmod(12 * lane, 16)) for lane in range(lanes)]

    def encode_by_lanes(array: Array) -> Array:
        fields = (array.view(np.uint16) & 0xFFF).reshape(words, lanes)
        image = np.zeros((words, limbs), np.uint16)
        for lane, limb, bit in places:
            image[:, limb] |= fields[:, lane] << bit
            if bit > 4:
                image[:, limb + 1] |= fields[:, lane] >> 16 - bit
        return image

    def encode_by_fours(array: Array) -> Array:
        """Four elements fill three limbs, so a few wide slices cover a word."""
        fields = (array.view(np.uint16) & 0xFFF).reshape(words, lanes)
        image = np.zeros((words, limbs), np.uint16)
        for lane, limb, bit in places[:4]:
            own = fields[:, lane::4]
            image[:, limb::3][:, : own.shape[1]] |= own << bit
            if bit > 4:
                image[:, limb + 1 :: 3][:, : own.shape[1]] |= own >> 16 - bit
        return image

    def encode_by_product(array: Array) -> Array:
        fields = (array.view(np.uint16) & 0xFFF).reshape(words, lanes)
        return fields @ (np.uint64(1) << np.arange(0, 60, 12, dtype=np.uint64))

    def decode_by_windows(image: Array) -> Array:
        """Each element is within the two bytes that start at or before its lowest bit."""
        array = np.empty((words, lanes), np.int16)
        for lane in range(2):
            own = array[:, lane::2]
            windows = np.ndarray(own.shape, np.int16, image, lane, (word_bits // 8, 3))
            np.left_shift(windows, 4 - 4 * lane, out=own)
        array >>= 4
        return array

    def decode_by_shifts(image: Array) -> Array:
        shifted = image.view(np.uint64)[:, None] >> np.arange(0, 60, 12, dtype=np.uint64)
        return shifted.astype(np.int16) << 4 >> 4

    def decode_by_lanes(image: Array) -> Array:
        array = np.empty((words, lanes), np.int16)
        for lane in range(lanes):
            windows = np.ndarray(words, np.int16, image, 12 * lane // 8, (word_bits // 8,))
            np.left_shift(windows, 4 - 12 * lane % 8, out=array[:, lane])
        array >>= 4
        return array

    encoders = [encode_by_fours, *([encode_by_lanes, encode_by_product] * (word_bits == 64))]
    decoders = [decode_by_windows, *([decode_by_lanes, decode_by_shifts] * (word_bits == 64))]
    module = build(Int(12)[words * lanes] @ Encoding(), Packed(word_bits))
    return race(f"int12 in {word_bits} bits", module, values, encoders, decoders)


def elements_in_a_word() -> float:
    def negate(A: int4[4096] @ Encoding()) -> None:
        for i in range(4096):
            A[i] = -A[i]

    schedule = allo.customize(negate)
    schedule.place(alveo_u250)
    port = re.search(r"ap_uint<512> A\[(\d+)\]", schedule.build("vhls").hls_code)
    return 4096 / int(port[1]) if port else 0


def run() -> list[Target]:
    tiles = [
        row
        for element, dtype in ((int8, np.int8), (float32, np.float32))
        for operand in (0, 1)
        for row in tiled(element, dtype, operand)
    ]
    packed = [*nibbles(), *twelve_bits(64), *twelve_bits(512)]
    print(format_table(["64 MB, in ms", "alluvion", "best NumPy", "copy"], tiles + packed))
    targets = []
    for row in tiles + packed:
        title, (ours, numpy, copy) = row[0], map(float, row[1:])
        target = Target(f"{title}: speed over NumPy", numpy / ours, 2 if row in tiles else 5)
        # Tiles may meet either goal.
        near_copy = Target(f"{title}: time over a copy", ours / copy, 1.5, at_most=True)
        targets.append(near_copy if row in tiles and not target.met else target)
    name = "int4 on a 512-bit port: elements in a word of the C++"
    return [*targets, Target(name, elements_in_a_word(), 128, "", required=True)]
