# mypy: disable-error-code="valid-type,index"
"""Designs that no part's figures are fitted to. They only measure how well those hold.

Each is small enough for an iCE40UP5K.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    BFloat,
    Fixed,
    HostPipe,
    Stream,
    float16,
    float32,
    int8,
    int16,
    int32,
    uint8,
    uint16,
    uint32,
)
from benchmarks import accelerators, polybench
from benchmarks.hardware.samples import mini_benchmark

SINES = np.round(2047 * np.sin(np.arange(1024) * np.pi / 512)).astype(np.int16)


def sobel() -> Any:
    def edges(image: uint8[64, 320], out: uint8[62, 318]) -> None:
        for y, x in allo.grid(62, 318):
            across: int16 = image[y, x + 2] + 2 * image[y + 1, x + 2] + image[y + 2, x + 2]
            across -= image[y, x] + 2 * image[y + 1, x] + image[y + 2, x]
            down: int16 = image[y + 2, x] + 2 * image[y + 2, x + 1] + image[y + 2, x + 2]
            down -= image[y, x] + 2 * image[y, x + 1] + image[y, x + 2]
            out[y, x] = min(abs(across) + abs(down), 255)

    schedule = allo.customize(edges)
    lines = schedule.reuse_at(schedule.image, "y")
    schedule.partition(schedule.reuse_at(lines, "x"))
    schedule.partition(lines, dim=1)
    schedule.pipeline("x")
    return schedule


def colours(rgb: uint32[4096], yuv: uint32[4096]) -> None:
    for n in range(4096):
        red, green, blue = rgb[n][0:8], rgb[n][8:16], rgb[n][16:24]
        luma: uint8 = (66 * red + 129 * green + 25 * blue + 128 >> 8) + 16
        first: uint8 = (112 * blue - 38 * red - 74 * green + 128 >> 8) + 128
        yuv[n] = luma | first << 8


def quantise(samples: int16[512], steps: uint16[512], codes: uint8[512]) -> None:
    for n in range(512):
        rest: int32 = abs(samples[n])
        step: int32 = steps[n]
        code: uint8 = 0
        for _ in range(7):
            code <<= 1
            if rest >= step:
                rest, code = rest - step, code | 1
            step >>= 1
        codes[n] = code | (128 if samples[n] < 0 else 0)


def mixer(samples: int16[2048], tuning: uint32, mixed: int16[2048]) -> None:
    sines: int16[1024] = SINES
    phase: uint32 = 0
    for n in range(2048):
        mixed[n] = samples[n] * sines[phase >> 22] >> 11
        phase += tuning


def biquad(x: Fixed(16, 12)[512], c: Fixed(16, 14)[3], y: Fixed(16, 12)[512]) -> None:
    last: Fixed(16, 12) = 0
    older: Fixed(16, 12) = 0
    gain, first, second = c[0], c[1], c[2]
    for n in range(512):
        now: Fixed(16, 12) = gain * x[n] - first * last - second * older
        y[n], older, last = now, last, now


def cipher(blocks: uint32[1024], key: uint16, out: uint32[1024]) -> None:
    for n in range(1024):
        left: uint16 = blocks[n][0:16]
        right: uint16 = blocks[n][16:32]
        for turn in range(6):
            left = (left >> 7 | left << 9) + right ^ key + turn
            right = (right << 2 | right >> 14) ^ left
        out[n] = left << 16 | right


def checksum(message: uint8[...]) -> uint16:
    remainder: uint16 = 0xFFFF
    for n in range(len(message)):
        remainder ^= message[n] << 8
        for _ in range(8):
            remainder = remainder << 1 ^ 0x1021 if remainder >> 15 else remainder << 1
    return remainder


def insertion_sort(given: int16[200], ordered: int16[200]) -> None:
    kept: int16[200]
    for n in range(200):
        place: int16 = n
        while place > 0 and kept[place - 1] > given[n]:
            kept[place] = kept[place - 1]
            place -= 1
        kept[place] = given[n]
    for n in range(200):
        ordered[n] = kept[n]


def positions(ordered: int16[1024], keys: int16[64], found: uint16[64]) -> None:
    for n in range(64):
        low: uint16 = 0
        high: uint16 = 1024
        while low < high:
            middle: uint16 = low + high >> 1
            if ordered[middle] < keys[n]:
                low = middle + 1
            else:
                high = middle
        found[n] = low


def normalise(words: uint32[256], out: uint32[256]) -> None:
    for n in range(256):
        word: uint32 = words[n]
        zeros: uint8 = 0
        for place in range(5):
            if word >> 32 - (16 >> place) == 0:
                word, zeros = word << (16 >> place), zeros + (16 >> place)
        out[n] = (word >> 8) + (zeros << 24)


def median(x: uint8[1028], y: uint8[1024]) -> None:
    for n in range(1024):
        a, b, c, d, e = x[n], x[n + 1], x[n + 2], x[n + 3], x[n + 4]
        low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
        y[n] = max(min(low, high), min(max(low, high), e))


def block_match(block: uint8[8, 8], area: uint8[24, 24]) -> int32:
    best: uint16 = 65535
    where: int32 = 0
    for top, left in allo.grid(16, 16):
        cost: uint16 = 0
        for y, x in allo.grid(8, 8):
            cost += abs(block[y, x] - area[top + y, left + x])
        if cost < best:
            best, where = cost, top * 16 + left
    return where


def scaled_sum(a: float16, x: float16[256], y: float16[256], out: float16[256]) -> None:
    for n in range(256):
        out[n] = a * x[n] + y[n]


def differences(x: float32[257], out: float32[256]) -> None:
    for n in range(256):
        out[n] = x[n + 1] - x[n]


def largest(x: float32[512], scale: int16[512], out: BFloat(8, 7)[512]) -> float32:
    most: float32 = 0.0
    for n in range(512):
        most = max(most, x[n])
        out[n] = scale[n]
    return most


def transpose(given: int8[32, 48], out: int8[48, 32]) -> None:
    tile: int8[32, 48]
    for y, x in allo.grid(32, 48):
        tile[y, x] = max(given[y, x], 0)
    for x, y in allo.grid(48, 32):
        out[x, y] = tile[y, x] - tile[31 - y, x]


def ratios(above: uint16[256], below: uint8[256], out: uint16[256]) -> None:
    for n in range(256):
        out[n] = above[n] // (below[n] | 1)


def machine(program: uint16[256]) -> int16:
    registers: int16[16] = 0
    counter: uint8 = 0
    while program[counter] != 0:
        word: uint16 = program[counter]
        code, target = word[12:15], word[8:12]
        a, b = registers[word[4:8]], registers[word[0:4]]
        counter += 1
        if code == 0:
            registers[target] = a + b
        elif code == 1:
            registers[target] = a ^ b
        elif code == 2:
            registers[target] = a << (b & 15)
        elif code == 3:
            registers[target] = word[0:8]
        elif a < b:
            counter += target
    return registers[0]


@df.region()
def run_lengths() -> None:
    symbols: HostPipe[uint8, 4]
    runs: HostPipe[uint16, 4]

    @df.kernel(mapping=[1])
    def encode() -> None:
        last: uint8 = 0
        count: uint8 = 0
        while True:
            symbol: uint8 = symbols.get()
            if symbol != last or count == 255:
                runs.put(last << 8 | count)
                count = 0
            last, count = symbol, count + 1


@df.region()
def decimator(x: int16[4096], y: int16[512]) -> None:
    summed: Stream[int32, 2]
    thinned: Stream[int32, 8]

    @df.kernel(mapping=[1])
    def integrate() -> None:
        first: int32 = 0
        second: int32 = 0
        for n in range(4096):
            first, second = first + x[n], second + first
            summed.put(second)

    @df.kernel(mapping=[1])
    def thin() -> None:
        for n in range(4096):
            item: int32 = summed.get()
            if n % 8 == 7:
                thinned.put(item)

    @df.kernel(mapping=[1])
    def comb() -> None:
        first: int32 = 0
        second: int32 = 0
        for n in range(512):
            item: int32 = thinned.get()
            change: int32 = item - first
            y[n] = change - second >> 6
            first, second = item, change


@df.region()
def polynomial(x: int16[1024], y: int16[1024]) -> None:
    given: Stream[int16, 2]
    found: Stream[int16, 2]

    @df.kernel(mapping=[1])
    def load() -> None:
        for n in range(1024):
            given.put(x[n])

    @df.kernel(mapping=[1])
    def horner() -> None:
        for _ in range(1024):
            at: int16 = given.get()
            value: int16 = (at * 1301 >> 14) - 5459
            value = (value * at >> 14) + 16381
            value = (value * at >> 14) + 77
            found.put(max(min(value * at >> 14, 12000), -12000))

    @df.kernel(mapping=[1])
    def store() -> None:
        for n in range(1024):
            y[n] = found.get()


def _pipelined(kernel: Any, loop: str) -> Callable[[], Any]:
    def schedule() -> Any:
        made = allo.customize(kernel)
        made.pipeline(loop)
        return made

    return schedule


_PLAIN = [colours, mixer, biquad, insertion_sort, positions, median, block_match]
_PLAIN += [scaled_sum, differences, largest, transpose, ratios, machine]

DESIGNS: dict[str, Callable[[], Any]] = {
    "sobel": sobel,
    **{kernel.__name__: lambda kernel=kernel: allo.customize(kernel) for kernel in _PLAIN},
    **{
        kernel.__name__: _pipelined(kernel, "n")
        for kernel in (quantise, checksum, normalise, cipher)
    },
    **{
        region.__name__: lambda region=region: df.customize(region)
        for region in (run_lengths, decimator, polynomial)
    },
    "mvt": lambda: mini_benchmark(polybench, "mvt", int16),
    "nussinov": lambda: mini_benchmark(polybench, "nussinov", int16),
    "depthwise": lambda: mini_benchmark(accelerators, "depthwise", int16),
}
