//! Packing for words of any size, eight bytes of slots at a time.

use std::array::from_fn;

use multiversion::multiversion;

use super::words::{Packing, low_bits};

/// Eights that are worked on side by side, as one vector.
const BLOCK: usize = 4;
/// A block's fields start within this many bytes.
const REACH: usize = 8 * BLOCK;

/// `N` bytes from `offset`, with zeros past the end.
#[inline(always)]
fn load<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes[offset..].first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; N];
        padded[..bytes.len() - offset].copy_from_slice(&bytes[offset..]);
        padded
    })
}

/// Writes as much of `value` as there is room for.
#[inline(always)]
fn store(bytes: &mut [u8], offset: usize, value: u64) {
    match &mut bytes[offset..] {
        rest if rest.len() >= 8 => rest[..8].copy_from_slice(&value.to_le_bytes()),
        rest => rest.copy_from_slice(&value.to_le_bytes()[..rest.len()]),
    }
}

/// Closes and opens the gaps between the `COUNT` elements in eight bytes of slots.
#[derive(Clone, Copy)]
struct Eight<const COUNT: usize> {
    width: u32,
    /// For each halving of the number of fields: the bits of every other field, and how far its
    /// neighbour moves.
    steps: [(u64, u32); 3],
}

impl<const COUNT: usize> Eight<COUNT> {
    const SLOT_BITS: u32 = 64 / COUNT as u32;
    const STEPS: usize = COUNT.ilog2() as usize;

    fn new(width: u32) -> Self {
        let step = |step: usize| match step < Self::STEPS {
            true => {
                let fields = u64::MAX / low_bits(Self::SLOT_BITS << (step + 1)) * low_bits(width << step);
                (fields, (Self::SLOT_BITS - width) << step)
            }
            false => (0, 0),
        };
        Self { width, steps: from_fn(step) }
    }

    #[inline(always)]
    fn close(self, slots: u64) -> u64 {
        (0..Self::STEPS).fold(slots, |bits, step| {
            let (fields, gap) = self.steps[step];
            bits & fields | (bits & fields << (Self::SLOT_BITS << step)) >> gap
        })
    }

    #[inline(always)]
    fn open(self, packed: u64) -> u64 {
        (0..Self::STEPS).rev().fold(packed & low_bits(self.width * COUNT as u32), |bits, step| {
            let (fields, gap) = self.steps[step];
            bits & fields | bits << gap & fields << (Self::SLOT_BITS << step)
        })
    }
}

/// How many words can go by whole blocks, which reach past their word on both sides.
fn words_with_room(packing: Packing, blocks: usize, slots: usize, words: usize) -> usize {
    let room = |bytes: usize, each: usize| bytes.saturating_sub(blocks * REACH + 8) / each;
    room(slots, packing.group_bytes()).min(room(words, packing.word_bytes))
}

/// Stores run past the end of a word, and the next word's then write over them.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub fn pack_eights<const COUNT: usize>(packing: Packing, slots: &[u8], words: &mut [u8]) {
    let (width, group_bytes) = (packing.element.width(), packing.group_bytes());
    let (eight, full) = (Eight::<COUNT>::new(width), width * COUNT as u32);
    let (eights, rest) = (packing.lanes.div_ceil(COUNT), ((packing.lanes - 1) % COUNT + 1) as u32 * width);
    let (blocks, step) = (eights.div_ceil(BLOCK), full as usize / 8);
    let quick = if full % 8 == 0 { words_with_room(packing, blocks, slots.len(), words.len()) } else { 0 };
    // What follows a word's last lane belongs to the next word.
    let mask = |position: usize| {
        if position + 1 < eights {
            low_bits(full)
        } else if position < eights {
            low_bits(rest)
        } else {
            0
        }
    };
    let masks: Vec<[u64; BLOCK]> =
        (0..blocks).map(|block| from_fn(|own| mask(block * BLOCK + own))).collect();
    for word in 0..quick {
        for (block, masks) in masks.iter().enumerate() {
            let source = &slots[word * group_bytes + block * REACH..][..REACH];
            let fields: [u64; BLOCK] =
                from_fn(|own| eight.close(u64::from_le_bytes(load(source, 8 * own))) & masks[own]);
            let target = &mut words[word * packing.word_bytes + block * BLOCK * step..][..REACH + 8];
            (0..BLOCK).for_each(|own| store(target, own * step % REACH, fields[own]));
        }
    }
    for word in quick..slots.len() / group_bytes {
        let (mut pending, mut filled, mut next) = (0, 0, word * packing.word_bytes);
        let mut append = |position: usize, bits: u32| {
            let slots = u64::from_le_bytes(load(slots, word * group_bytes + 8 * position));
            let fields = eight.close(slots) & low_bits(bits);
            pending |= fields << filled;
            if filled + bits >= 64 {
                store(words, next, pending);
                (pending, next) = (fields >> 1 >> (63 - filled), next + 8);
            }
            filled = (filled + bits) % 64;
        };
        (0..eights - 1).for_each(|position| append(position, full));
        append(eights - 1, rest);
        while next < (word + 1) * packing.word_bytes {
            store(words, next, std::mem::take(&mut pending));
            next += 8;
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub fn unpack_eights<const COUNT: usize>(packing: Packing, words: &[u8], slots: &mut [u8]) {
    let (width, group_bytes) = (packing.element.width(), packing.group_bytes());
    let (eight, slot) = (Eight::<COUNT>::new(width), low_bits(Eight::<COUNT>::SLOT_BITS));
    let sign_bits = (u64::MAX / slot * u64::from(packing.element.is_signed())) << (width - 1);
    // Each sign bit becomes a run of ones up to the top of its slot.
    let extend = |fields: u64| {
        let signs = fields & sign_bits;
        fields | (signs << (Eight::<COUNT>::SLOT_BITS - width) << 1).wrapping_sub(signs)
    };
    let (full, blocks) = (COUNT * width as usize, packing.lanes.div_ceil(COUNT * BLOCK));
    let starts: [usize; BLOCK] = from_fn(|own| own * full);
    let suits = COUNT > 1 && starts.iter().all(|start| start % 8 + full <= 64);
    let quick = if suits { words_with_room(packing, blocks, slots.len(), words.len()) } else { 0 };
    for word in 0..quick {
        for block in 0..blocks {
            let source = &words[word * packing.word_bytes + block * BLOCK * full / 8..][..REACH + 8];
            let fields: [u64; BLOCK] = from_fn(|own| {
                extend(
                    eight
                        .open(u64::from_le_bytes(load(source, starts[own] / 8 % REACH)) >> (starts[own] % 8)),
                )
            });
            let target = &mut slots[word * group_bytes + block * REACH..][..REACH];
            (0..BLOCK).for_each(|own| store(target, 8 * own, fields[own]));
        }
    }
    for word in quick..slots.len() / group_bytes {
        for position in 0..packing.lanes.div_ceil(COUNT) {
            let bit = position * COUNT * width as usize;
            let packed = u128::from_le_bytes(load(words, word * packing.word_bytes + bit / 8)) >> (bit % 8);
            store(slots, word * group_bytes + 8 * position, extend(eight.open(packed as u64)));
        }
    }
}
