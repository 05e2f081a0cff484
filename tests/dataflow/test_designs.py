"""Designs of the size and style met in practice, each against a plain reference.

Every design has a function that returns it, one that
returns seeded inputs and one that returns the expected outputs.
"""

import resource
import zlib
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion.dataflow as df
from alluvion import CompileError
from alluvion.ir.types import Fixed, Int, Stream, UInt, float32, int16, int32, uint32


@pytest.fixture(params=["interpreter", "simulator", "verilog", "timed"])
def build(request):
    return partial(df.build, target=request.param)


# ------------------------------------------- fixed-point FIR and decimator

FIR_SAMPLES, FIR_TAPS, FIR_RATE = 2048, 31, 4
FIR_OUTPUTS = FIR_SAMPLES // FIR_RATE
Sample = Fixed(16, 15)
Accumulator = Fixed(36, 30)


def fir_coefficient_codes():
    """A windowed-sinc low-pass with 2 dB of gain, as Q1.15 integer codes."""
    n = np.arange(FIR_TAPS) - FIR_TAPS // 2
    h = np.sinc(n / 5) * np.hamming(FIR_TAPS)
    return np.round(1.26 * h / h.sum() * 2**15).astype(np.int64)


def fir_decimator_region():
    """Low-pass a stream of Q1.15 codes, keep every fourth sample, round and saturate."""
    coefficient_table = fir_coefficient_codes().astype(np.int16)

    @df.region()
    def fir_decimator(adc: int16[FIR_SAMPLES], baseband: int16[FIR_OUTPUTS]):
        raw: Stream[int16, 2]
        filtered: Stream[Int(36), 2]
        kept: Stream[int16, 2]

        @df.kernel(mapping=[1], args=[adc])
        def capture(src: int16[FIR_SAMPLES]):
            for n in range(FIR_SAMPLES):
                raw.put(src[n])

        @df.kernel(mapping=[1])
        def low_pass():
            coeff: int16[FIR_TAPS] = coefficient_table
            delay: int16[FIR_TAPS] = 0
            for n in range(FIR_SAMPLES):
                for t in range(FIR_TAPS - 1):
                    delay[FIR_TAPS - 1 - t] = delay[FIR_TAPS - 2 - t]
                delay[0] = raw.get()
                acc: Int(36) = 0
                for t in range(FIR_TAPS):
                    acc += coeff[t] * delay[t]
                filtered.put(acc)

        @df.kernel(mapping=[1])
        def decimate():
            for n in range(FIR_SAMPLES):
                wide: Int(36) = filtered.get()
                if n % FIR_RATE == FIR_RATE - 1:
                    kept.put(max(-32768, min(32767, (wide + 16384) >> 15)))

        @df.kernel(mapping=[1], args=[baseband])
        def deliver(dst: int16[FIR_OUTPUTS]):
            for n in range(FIR_OUTPUTS):
                dst[n] = kept.get()

    return fir_decimator


def fir_decimator_fixed_region():
    """The same filter written with fixed-point types in place of scaled integers."""
    coefficient_table = (fir_coefficient_codes() / 2**15).astype(np.float32)

    @df.region()
    def fir_decimator_fixed(adc: Sample[FIR_SAMPLES], baseband: Sample[FIR_OUTPUTS]):
        raw: Stream[Sample, 2]
        filtered: Stream[Accumulator, 2]
        kept: Stream[Sample, 2]

        @df.kernel(mapping=[1], args=[adc])
        def capture(src: Sample[FIR_SAMPLES]):
            for n in range(FIR_SAMPLES):
                raw.put(src[n])

        @df.kernel(mapping=[1])
        def low_pass():
            rom: float32[FIR_TAPS] = coefficient_table
            coeff: Sample[FIR_TAPS]
            for t in range(FIR_TAPS):
                coeff[t] = rom[t]
            delay: Sample[FIR_TAPS] = 0
            for n in range(FIR_SAMPLES):
                for t in range(FIR_TAPS - 1):
                    delay[FIR_TAPS - 1 - t] = delay[FIR_TAPS - 2 - t]
                delay[0] = raw.get()
                acc: Accumulator = 0
                for t in range(FIR_TAPS):
                    acc += coeff[t] * delay[t]
                filtered.put(acc)

        @df.kernel(mapping=[1])
        def decimate():
            half_step: Accumulator = 0.0000152587890625
            ceiling: Accumulator = 0.999969482421875
            floor: Accumulator = -1.0
            for n in range(FIR_SAMPLES):
                wide: Accumulator = filtered.get()
                if n % FIR_RATE == FIR_RATE - 1:
                    wide += half_step
                    narrow: Sample = max(floor, min(ceiling, wide))
                    kept.put(narrow)

        @df.kernel(mapping=[1], args=[baseband])
        def deliver(dst: Sample[FIR_OUTPUTS]):
            for n in range(FIR_OUTPUTS):
                dst[n] = kept.get()

    return fir_decimator_fixed


def fir_input_codes():
    """A loud in-band tone, an out-of-band tone and noise, as Q1.15 integer codes."""
    t = np.arange(FIR_SAMPLES)
    noise = np.random.default_rng(101).normal(0, 0.02, FIR_SAMPLES)
    x = 0.85 * np.sin(0.031 * t) + 0.1 * np.sin(2.2 * t) + noise
    return np.clip(np.round(x * 2**15), -(2**15), 2**15 - 1).astype(np.int64)


def fir_reference_codes(codes):
    full = np.convolve(codes, fir_coefficient_codes())[:FIR_SAMPLES]
    rounded = (full[FIR_RATE - 1 :: FIR_RATE] + 2**14) >> 15
    return np.clip(rounded, -(2**15), 2**15 - 1)


def test_fir_decimator(build):
    """The filter is bit-exact, through rounding and saturation at both rails."""
    codes = fir_input_codes()
    want = fir_reference_codes(codes)
    assert want.min() == -(2**15) and want.max() == 2**15 - 1
    got = np.zeros(FIR_OUTPUTS, np.int16)
    build(fir_decimator_region())(codes.astype(np.int16), got)
    assert_array_equal(got, want)


def test_fir_decimator_in_fixed_point_types(build):
    """Fixed-point streams and arguments give the same samples as scaled integers."""
    codes = fir_input_codes()
    got = np.zeros(FIR_OUTPUTS)
    build(fir_decimator_fixed_region())(codes / 2**15, got)
    assert_array_equal(got * 2**15, fir_reference_codes(codes))


# ------------------------------------------------- packet parser with CRC-32
#
# On the wire: filler, then 0xD5, a 16-bit little-endian header (bits 0-9 payload
# length, 10-13 channel, 14-15 priority), the payload, and the little-endian
# CRC-32 of header and payload. The capture may end in the middle of a frame.

WIRE_WORDS, MAX_FRAMES, CHANNELS, SYNC = 1024, 64, 16, 0xD5


def packet_parser_region():
    """Find frames in a word stream, check their CRC, and log and count them."""

    @df.region()
    def packet_parser(
        wire: uint32[WIRE_WORDS],
        used: int32[1],
        log: uint32[MAX_FRAMES, 5],
        good_bytes: int32[CHANNELS],
        frames: int32[1],
    ):
        octets: Stream[UInt(9), 4]  # bit 8 marks the end of the capture
        verdicts: Stream[UInt(50), 2]  # header, CRC, good flag, end flag

        @df.kernel(mapping=[1], args=[wire, used])
        def serialise(words: uint32[WIRE_WORDS], size: int32[1]):
            for n in range(size[0]):
                lane: int32 = n % 4
                octets.put(words[n // 4][8 * lane : 8 * lane + 8])
            octets.put(0x100)

        @df.kernel(mapping=[1])
        def deframe():
            item: UInt(9) = octets.get()
            while not item[8]:
                if item == SYNC:
                    header: UInt(16) = 0
                    trailer: uint32 = 0
                    crc: uint32 = 0xFFFFFFFF
                    seen: int32 = 0
                    body: int32 = 2
                    while seen < body + 4 and not item[8]:
                        item = octets.get()
                        if seen < body:
                            crc ^= item[0:8]
                            for b in range(8):
                                crc = (crc >> 1) ^ 0xEDB88320 if crc[0] else crc >> 1
                        else:
                            trailer = trailer >> 8
                            trailer[24:32] = item[0:8]
                        if seen == 0:
                            header[0:8] = item[0:8]
                        elif seen == 1:
                            header[8:16] = item[0:8]
                            body = 2 + header[0:10]
                        seen += 1
                    if not item[8]:
                        verdict: UInt(50) = 0
                        verdict[0:16] = header
                        crc ^= 0xFFFFFFFF
                        verdict[16:48] = crc
                        verdict[48] = crc == trailer
                        verdicts.put(verdict)
                if not item[8]:
                    item = octets.get()
            last: UInt(50) = 0
            last[49] = 1
            verdicts.put(last)

        @df.kernel(mapping=[1], args=[log, good_bytes, frames])
        def account(rows: uint32[MAX_FRAMES, 5], volume: int32[CHANNELS], count: int32[1]):
            n: int32 = 0
            verdict: UInt(50) = verdicts.get()
            while not verdict[49]:
                if n < MAX_FRAMES:
                    rows[n, 0] = verdict[0:10]
                    rows[n, 1] = verdict[10:14]
                    rows[n, 2] = verdict[14:16]
                    rows[n, 3] = verdict[16:48]
                    rows[n, 4] = verdict[48]
                if verdict[48]:
                    channel: int32 = verdict[10:14]
                    volume[channel] += verdict[0:10]
                n += 1
                verdict = verdicts.get()
            count[0] = n

    return packet_parser


def packet_capture():
    """Forty frames, every fifth with one flipped payload bit, and a cut-off last one."""
    rng = np.random.default_rng(103)
    capture = bytearray()
    for number in range(41):
        capture += bytes(rng.integers(0, SYNC, rng.integers(0, 6)).tolist())
        size = {3: 0, 11: 700}.get(number, int(rng.integers(1, 110)))
        head = size | int(rng.integers(CHANNELS)) << 10 | int(rng.integers(4)) << 14
        covered = bytearray(head.to_bytes(2, "little") + rng.bytes(size))
        check = zlib.crc32(covered).to_bytes(4, "little")
        if number % 5 == 4:
            covered[-1] ^= 0x20
        capture += bytes([SYNC]) + covered + check
    return bytes(capture[:-3])


def packet_reference(capture):
    table, per_channel, at = [], np.zeros(CHANNELS, np.int32), capture.find(SYNC)
    while at >= 0:
        head = int.from_bytes(capture[at + 1 : at + 3], "little")
        size, channel = head & 1023, head >> 10 & 15
        end = at + 3 + size
        if end + 4 > len(capture):
            break
        check = zlib.crc32(capture[at + 1 : end])
        good = check == int.from_bytes(capture[end : end + 4], "little")
        table.append([size, channel, head >> 14, check, good])
        per_channel[channel] += size * good
        at = capture.find(SYNC, end + 4)
    return np.array(table, np.uint32).reshape(-1, 5), per_channel


def test_packet_parser(build):
    """Header fields, CRCs and byte counts are right for whole, cut and empty captures."""
    run = build(packet_parser_region())
    whole = packet_capture()
    assert packet_reference(whole)[0][:, 4].tolist() == [n % 5 != 4 for n in range(40)]
    for capture in (whole, whole[:901], b""):
        want_log, want_bytes = packet_reference(capture)
        padded = np.frombuffer(capture.ljust(4 * WIRE_WORDS, b"\xd5"), "<u4").copy()
        got_log = np.zeros((MAX_FRAMES, 5), np.uint32)
        got_bytes, got_count = np.zeros(CHANNELS, np.int32), np.zeros(1, np.int32)
        run(padded, np.array([len(capture)], np.int32), got_log, got_bytes, got_count)
        assert got_count[0] == len(want_log)
        assert_array_equal(got_log[: len(want_log)], want_log)
        assert_array_equal(got_bytes, want_bytes)


def dealer(items, stray=0):
    """Deals items round two lanes. With `stray`, the last one goes to a lane that nobody reads."""

    @df.region()
    def top(totals: int32[2]):
        lanes: Stream[int32, 2][3]

        @df.kernel(mapping=[1])
        def deal():
            for i in range(items):
                lanes[i % 2 + stray * (i // (items - 1))].put(i % 5)

        @df.kernel(mapping=[2])
        def take():
            lane = df.get_pid()
            for i in range(items // 2):
                totals[lane] += lanes[lane].get()

    return df.build(top, target="simulator")


def test_a_long_loop_round_a_few_streams():
    dealer(10)
    # Following this one turn by turn takes over 100 MB.
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    dealer(10**9)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 << 10
    totals = np.zeros(2, np.int32)
    dealer(10**6)(totals)
    assert_array_equal(totals, [10**6, 10**6])
    with pytest.raises(CompileError, match=r"writes the stream `lanes\[2\]`, but no kernel reads"):
        dealer(10**9, stray=1)
