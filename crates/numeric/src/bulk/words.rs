//! Packs slots side by side into words, the first in the lowest bits, and unpacks them.

use multiversion::multiversion;

use super::fields::{pack_eights, unpack_eights};
use super::lanes::Lane;
use crate::Scalar;

/// Bytes of slots that are checked and packed at a time, so that both steps find them in the cache.
const BATCH_BYTES: usize = 16 << 10;

/// As many elements as fit in a word. None straddles two words, and the bits left over are zero.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    /// The integer type of the elements' bits.
    pub(super) element: Scalar,
    pub(super) lanes: usize,
    pub(super) word_bytes: usize,
}

/// Calls `$fast` for the packings that it is compiled for, which lets LLVM vectorise across words.
macro_rules! dispatch {
    ($packing:expr, $fast:ident $arguments:tt, $otherwise:expr) => {
        dispatch!(@ $packing, $fast $arguments, $otherwise,
            (u8, 1, u8, 1, 2), (u8, 1, u8, 1, 4), (u8, 1, u8, 1, 8), (u16, 2, u32, 4, 2), (u16, 2, u32, 4, 3),
            (u16, 2, u64, 8, 4), (u16, 2, u64, 8, 5), (u16, 2, u64, 8, 6), (u32, 4, u64, 8, 2), (u32, 4, u64, 8, 3))
    };
    (@ $packing:expr, $fast:ident $arguments:tt, $otherwise:expr,
        $(($slot:ty, $slot_bytes:literal, $word:ty, $word_bytes:literal, $lanes:literal)),*) => {
        match ($packing.element.storage_bytes(), $packing.word_bytes, $packing.lanes) {
            $(($slot_bytes, $word_bytes, $lanes) => $fast::<$slot, $word, $lanes> $arguments,)*
            _ => $otherwise,
        }
    };
}

impl Packing {
    /// `word_bits` must be at least the element's width.
    pub fn new(element: Scalar, word_bits: u32) -> Self {
        let lanes = (word_bits / element.width()) as usize;
        Self { element: element.raw(), lanes, word_bytes: Scalar::unsigned(word_bits).storage_bytes() }
    }

    pub(super) fn group_bytes(self) -> usize {
        self.lanes * self.element.storage_bytes()
    }

    /// Fills one word, which must be zero, for each group of slots. The last may be short. False
    /// if a slot holds more than the element's bits.
    pub fn pack(self, slots: &[u8], words: &mut [u8]) -> bool {
        let (width, slot_bytes) = (self.element.width(), self.element.storage_bytes());
        let host = Scalar::integer(8 * slot_bytes as u32, self.element.is_signed());
        let batch = BATCH_BYTES.div_ceil(self.group_bytes());
        let batches = slots.chunks(batch * self.group_bytes()).zip(words.chunks_mut(batch * self.word_bytes));
        batches.into_iter().all(|(slots, words)| {
            let count = slots.len() / self.group_bytes();
            let (whole, last) = slots.split_at(count * self.group_bytes());
            let (words, last_word) = words.split_at_mut(count * self.word_bytes);
            dispatch!(self, pack_lanes(whole, words, width), self.pack_any(whole, words));
            if !last.is_empty() {
                self.pack_any(&[last, &vec![0; self.group_bytes() - last.len()]].concat(), last_word);
            }
            host == self.element || super::check_range(host, slots, self.element).is_ok()
        })
    }

    /// Fills every slot. The last word may hold more elements than there are slots for.
    pub fn unpack(self, words: &[u8], slots: &mut [u8]) {
        let count = slots.len() / self.group_bytes();
        let (whole, last) = slots.split_at_mut(count * self.group_bytes());
        let (words, last_word) = words.split_at(count * self.word_bytes);
        let (width, signed) = (self.element.width(), self.element.is_signed());
        dispatch!(self, unpack_lanes(words, whole, width, signed), self.unpack_any(words, whole));
        if !last.is_empty() {
            let mut group = vec![0; self.group_bytes()];
            self.unpack_any(&last_word[..self.word_bytes], &mut group);
            last.copy_from_slice(&group[..last.len()]);
        }
    }

    fn pack_any(self, slots: &[u8], words: &mut [u8]) {
        match self.element.storage_bytes() {
            1 => pack_eights::<8>(self, slots, words),
            2 => pack_eights::<4>(self, slots, words),
            4 => pack_eights::<2>(self, slots, words),
            8 => pack_eights::<1>(self, slots, words),
            _ => {
                let (width, unsigned) = (self.element.width(), Scalar::unsigned(self.element.width()));
                let word = Scalar::unsigned(8 * self.word_bytes as u32);
                for (group, bytes) in slots.chunks(self.group_bytes()).zip(words.chunks_mut(self.word_bytes))
                {
                    let fields = self.element.unpack(group).zip(0..);
                    word.write(&fields.map(|(raw, lane)| unsigned.wrap(raw) << (lane * width)).sum(), bytes);
                }
            }
        }
    }

    fn unpack_any(self, words: &[u8], slots: &mut [u8]) {
        match self.element.storage_bytes() {
            1 => unpack_eights::<8>(self, words, slots),
            2 => unpack_eights::<4>(self, words, slots),
            4 => unpack_eights::<2>(self, words, slots),
            8 => unpack_eights::<1>(self, words, slots),
            slot_bytes => {
                let words = Scalar::unsigned(8 * self.word_bytes as u32).unpack(words);
                for (word, group) in words.zip(slots.chunks_mut(self.group_bytes())) {
                    for (slot, lane) in group.chunks_mut(slot_bytes).zip(0..) {
                        self.element.write(&self.element.wrap(&word >> (lane * self.element.width())), slot);
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn pack_lanes<Slot: Lane, Word: Lane, const LANES: usize>(slots: &[u8], words: &mut [u8], width: u32) {
    // A width that the compiler knows lets it shift whole vectors of bytes.
    let dense = (8 * Word::BYTES / LANES) as u32;
    if width == dense {
        pack_with::<Slot, Word, LANES>(slots, words, dense)
    } else {
        pack_with::<Slot, Word, LANES>(slots, words, width)
    }
}

#[inline(always)]
fn pack_with<Slot: Lane, Word: Lane, const LANES: usize>(slots: &[u8], words: &mut [u8], width: u32) {
    for (group, word) in slots.chunks_exact(LANES * Slot::BYTES).zip(words.chunks_exact_mut(Word::BYTES)) {
        let field = |lane: usize| Slot::read(&group[lane * Slot::BYTES..][..Slot::BYTES]).to_i64() as u64;
        let packed =
            (0..LANES).fold(0, |all, lane| all | (field(lane) & low_bits(width)) << (lane as u32 * width));
        Word::from_i64(packed as i64).write(word);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn unpack_lanes<Slot: Lane, Word: Lane, const LANES: usize>(
    words: &[u8],
    slots: &mut [u8],
    width: u32,
    signed: bool,
) {
    let dense = (8 * Word::BYTES / LANES) as u32;
    if width == dense {
        unpack_with::<Slot, Word, LANES>(words, slots, dense, signed)
    } else {
        unpack_with::<Slot, Word, LANES>(words, slots, width, signed)
    }
}

#[inline(always)]
fn unpack_with<Slot: Lane, Word: Lane, const LANES: usize>(
    words: &[u8],
    slots: &mut [u8],
    width: u32,
    signed: bool,
) {
    let sign = u64::from(signed) << (width - 1);
    for (word, group) in words.chunks_exact(Word::BYTES).zip(slots.chunks_exact_mut(LANES * Slot::BYTES)) {
        let word = Word::read(word).to_i64() as u64;
        for lane in 0..LANES {
            let field = word >> (lane as u32 * width) & low_bits(width);
            Slot::from_i64((field ^ sign).wrapping_sub(sign) as i64)
                .write(&mut group[lane * Slot::BYTES..][..Slot::BYTES]);
        }
    }
}
