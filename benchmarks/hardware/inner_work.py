"""Loops with small work inside, as an engineer first writes them, with their inputs.

The compiler's rules were written for the designs of `goals`, and before those of `held_out` ran.
"""

import math
from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    Fixed,
    Stream,
    UInt,
    float32,
    int8,
    int16,
    int32,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)
from benchmarks.hardware.irregular import Case

BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.uint8)
SLOPE = np.outer([1, 2, 1], [-1, 0, 1]).astype(np.int8)
LONGEST_LINE = 1920


@df.region()
def edges(width: uint16, height: uint16, image: uint8[...], counts: uint32[256]):
    """A 5x5 blur, a Sobel filter and a histogram, for frames of any size."""
    pixels: Stream[uint8, 2]
    smooth: Stream[uint8, 2]
    slopes: Stream[uint8, 2]

    @df.kernel()
    def feed():
        for n in range(width * height):
            pixels.put(image[n])

    @df.kernel()
    def blur():
        above: uint8[4, LONGEST_LINE]
        near: uint8[5, 5]
        for y in range(height):
            for x in range(width):
                near[:, :4] = near[:, 1:]
                near[:4, 4] = above[:, x]
                near[4, 4] = pixels.get()
                above[:, x] = near[1:, 4]
                if y >= 4 and x >= 4:
                    smooth.put((near * BINOMIAL).sum() >> 8)

    @df.kernel()
    def sobel():
        above: uint8[2, LONGEST_LINE]
        near: uint8[3, 3]
        for y in range(height - 4):
            for x in range(width - 4):
                near[:, :2] = near[:, 1:]
                near[:2, 2] = above[:, x]
                near[2, 2] = smooth.get()
                above[:, x] = near[1:, 2]
                if y >= 2 and x >= 2:
                    slopes.put(min(abs((near * SLOPE).sum()) + abs((near * SLOPE.T).sum()), 255))

    @df.kernel()
    def count():
        for _ in range((width - 6) * (height - 6)):
            counts[slopes.get()] += 1


def crc32(words: uint64[1000]) -> uint32:
    crc: uint32 = 0xFFFFFFFF
    for n in range(1000):
        for bit in range(64):
            crc = (crc >> 1) ^ (0xEDB88320 if (crc ^ (words[n] >> bit)) & 1 else 0)
    return ~crc


def _substitution_box() -> np.ndarray:
    """That of AES: an inverse in GF(256), then an affine map."""
    powers = [1]
    for _ in range(254):
        powers.append(powers[-1] ^ powers[-1] << 1 ^ (0x11B if powers[-1] & 0x80 else 0))
    inverses = [0] + [powers[-powers.index(byte) % 255] for byte in range(1, 256)]
    spread = [byte ^ byte << 1 ^ byte << 2 ^ byte << 3 ^ byte << 4 for byte in inverses]
    return np.array([(wide ^ wide >> 8 ^ 0x63) & 0xFF for wide in spread], np.uint8)


BOX = _substitution_box()


def aes(keys: uint8[11, 16], plain: uint8[200, 16], cipher: uint8[200, 16]):
    for n in range(200):
        state: uint8[16] = plain[n] ^ keys[0]
        for turn in range(1, 11):
            moved: uint8[16]
            for i in range(16):
                moved[i] = BOX[state[5 * i % 16]]
            for column, row in allo.grid(4, 4):
                own, below = moved[4 * column + row], moved[4 * column + (row + 1) % 4]
                rest = moved[4 * column + (row + 2) % 4] ^ moved[4 * column + (row + 3) % 4]
                doubled: uint8 = (own ^ below) << 1 ^ (0x1B if (own ^ below) & 0x80 else 0)
                mixed = doubled ^ below ^ rest if turn < 10 else own
                state[4 * column + row] = mixed ^ keys[turn, 4 * column + row]
        cipher[n] = state


def unrolled_aes() -> allo.Schedule:
    s = allo.customize(aes)
    s.partition(s.keys)
    s.partition(s.plain, dim=2)
    s.partition(s.cipher, dim=2)
    s.pipeline("n")
    return s


@df.region()
def frames(beats: uint64[1000], sizes: uint32[125]):
    """The size of each frame whose second beat has the type 8. A beat's top bit ends its frame."""
    link: Stream[uint64, 2]

    @df.kernel()
    def feed():
        for n in range(1000):
            link.put(beats[n])

    @df.kernel()
    def parse():
        for frame in range(125):
            link.get()
            beat = link.get()
            is_wanted = beat[32:48] == 8
            size: uint32 = 16
            while not beat[63]:
                beat = link.get()
                size += 8
            sizes[frame] = size if is_wanted else 0


def convolution(element: Any, total: Any) -> Any:
    def convolve(image: element[1, 3, 18, 18], filters: element[4, 3, 3, 3]) -> total[1, 4, 16, 16]:
        return allo.conv2d(image, filters)

    return convolve


def scrambler(words: uint64[1000], scrambled: uint64[1000]):
    """That of 10-gigabit Ethernet."""
    history: UInt(58) = 1
    for n in range(1000):
        word: uint64 = 0
        for place in range(64):
            bit: uint1 = words[n][place] ^ history[38] ^ history[57]
            history = history << 1 | bit
            word[place] = bit
        scrambled[n] = word


def crc16(words: uint32[1000]) -> uint16:
    crc: uint16 = 0xFFFF
    for n in range(1000):
        for byte in range(4):
            crc ^= words[n][8 * byte : 8 * byte + 8] << 8
            for _ in range(8):
                if crc & 0x8000:
                    crc = crc << 1 ^ 0x1021
                else:
                    crc <<= 1
    return crc


def _remainder(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


REMAINDERS = np.array([_remainder(byte) for byte in range(256)], np.uint32)


def crc_by_table(words: uint32[1000]) -> uint32:
    crc: uint32 = 0xFFFFFFFF
    for n in range(1000):
        for byte in range(4):
            crc = REMAINDERS[(crc ^ words[n] >> 8 * byte) & 0xFF] ^ crc >> 8
    return ~crc


TAPS = np.array([3, -8, 0, 21, -40, 7, 130, 256, 130, 7, -40, 21], np.int16)


def fir(samples: int16[1000], filtered: int32[1000]):
    recent: int16[12]
    for n in range(1000):
        for k in range(11, 0, -1):
            recent[k] = recent[k - 1]
        recent[0] = samples[n]
        total: int32 = 0
        for k in range(12):
            total += recent[k] * TAPS[k]
        filtered[n] = total


def running_median(samples: uint8[1000], medians: uint8[1000]):
    recent: uint8[7]
    for n in range(1000):
        recent[1:] = recent[:6]
        recent[0] = samples[n]
        order = recent.copy()
        for sweep in range(4):
            for k in range(6 - sweep):
                order[k], order[k + 1] = min(order[k], order[k + 1]), max(order[k], order[k + 1])
        medians[n] = order[3]


Angle = Fixed(16, 13)
TURNS = [math.atan(2.0**-k) for k in range(12)]


def cordic(angles: Angle[1000], sines: Angle[1000]):
    for n in range(1000):
        x: Angle = 0.60725
        y: Angle = 0
        rest: Angle = angles[n]
        for k in range(12):
            if rest >= 0:
                x, y, rest = x - (y >> k), y + (x >> k), rest - Angle(TURNS[k])
            else:
                x, y, rest = x + (y >> k), y - (x >> k), rest + Angle(TURNS[k])
        sines[n] = y


@df.region()
def records(data: uint8[1000], sums: uint16[200]):
    """Each record has a kind, a length, that many bytes, and a check byte."""
    link: Stream[uint8, 2]

    @df.kernel()
    def feed():
        for n in range(1000):
            link.put(data[n])

    @df.kernel()
    def parse():
        for record in range(200):
            total: uint16 = link.get() << 8
            for _ in range(link.get()):
                total += link.get()
            sums[record] = total ^ link.get()


def float_filter(image: float32[18, 18], weights: float32[3, 3], filtered: float32[16, 16]):
    for y, x in allo.grid(16, 16):
        total: float32 = 0
        for row, column in allo.grid(3, 3):
            total += image[y + row, x + column] * weights[row, column]
        filtered[y, x] = total


def _random(dtype: Any, *shape: int) -> np.ndarray:
    generator = np.random.default_rng(math.prod(shape))
    if np.issubdtype(dtype, np.floating):
        return generator.uniform(-1, 1, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def goals() -> dict[str, Case]:
    frame = [96, 40, _random(np.uint8, 96 * 40), np.zeros(256, np.uint32)]
    blocks = [_random(np.uint8, 11, 16), _random(np.uint8, 200, 16), np.zeros((200, 16), np.uint8)]
    n = np.arange(1000, dtype=np.uint64)
    beats = n % 3 << 35 | (n % 8 + 1) // 8 << 63

    def layer(dtype: Any) -> list[Any]:
        return [_random(dtype, 1, 3, 18, 18), _random(dtype, 4, 3, 3, 3)]

    return {
        "Blur, Sobel and histogram": Case(edges, frame, 3840, 4224),
        "CRC-32 of 64 bits": Case(crc32, [_random(np.uint64, 1000)], 1000, 1010),
        "AES-128, with a schedule": Case(unrolled_aes(), blocks, 200, 240),
        "Frames of eight beats": Case(frames, [beats, np.zeros(125, np.uint32)], 1000, 1010),
        "Convolution, int8": Case(convolution(int8, int32), layer(np.int8), 27648, 30413),
        "Convolution, float32": Case(
            convolution(float32, float32), layer(np.float32), 27648, 30413
        ),
    }


def held_out() -> dict[str, Case]:
    def one_to_one(kernel: Any, source: Any, target: Any) -> Case:
        return Case(kernel, [_random(source, 1000), np.zeros(1000, target)], 1000, 1030)

    fields = np.resize(np.array([7, 0, 1, 9, 4, 20, 30, 40, 50, 60], np.uint8), 1000)
    picture = [
        _random(np.float32, 18, 18),
        _random(np.float32, 3, 3),
        np.zeros((16, 16), np.float32),
    ]
    angles = Angle.round(_random(np.float64, 1000))
    return {
        "Scrambler of 64 bits": one_to_one(scrambler, np.uint64, np.uint64),
        "CRC-16 of 32 bits, with `if`": Case(crc16, [_random(np.uint32, 1000)], 1000, 1030),
        "CRC-32C of 32 bits, by table": Case(crc_by_table, [_random(np.uint32, 1000)], 1000, 1030),
        "FIR of 12 taps": one_to_one(fir, np.int16, np.int32),
        "Median of seven": one_to_one(running_median, np.uint8, np.uint8),
        "CORDIC": Case(cordic, [angles, np.zeros(1000)], 1000, 1030),
        "Records with a length": Case(records, [fields, np.zeros(200, np.uint16)], 1000, 1030),
        "3x3 filter, float32": Case(float_filter, picture, 2304, 2534),
    }
