//! Between the host's slots and the harness's words.

use alluvion_ir::{Fault, FaultKind, Scalar, Span};

use crate::Tables;
use crate::words::{ArgumentWords, MOST_WORDS, PAGE_WORDS, Place, words_of};

/// Copies `width` bits. The target's must be zero.
fn copy_bits(source: &[u8], from: usize, target: &mut [u8], to: usize, width: usize) {
    let whole = if (from | to).is_multiple_of(8) { width / 8 } else { 0 };
    target[to / 8..][..whole].copy_from_slice(&source[from / 8..][..whole]);
    for bit in 8 * whole..width {
        target[(to + bit) / 8] |= (source[(from + bit) / 8] >> ((from + bit) % 8) & 1) << ((to + bit) % 8);
    }
}

/// Puts the elements of some slots side by side in words that are zero, the first lowest.
pub fn pack(element: Scalar, slots: &[u8], words: &mut [u32]) {
    let width = element.width() as usize;
    for (number, slot) in slots.chunks_exact(element.storage_bytes()).enumerate() {
        copy_bits(slot, 0, bytemuck::cast_slice_mut(words), number * width, width);
    }
}

pub fn unpack(element: Scalar, words: &[u32], slots: &mut [u8]) {
    let width = element.width() as usize;
    for (number, slot) in slots.chunks_exact_mut(element.storage_bytes()).enumerate() {
        slot.fill(0);
        copy_bits(bytemuck::cast_slice(words), number * width, slot, 0, width);
        let (last, sign) = ((width - 1) / 8, (width - 1) % 8);
        if element.is_signed() && slot[last] >> sign & 1 == 1 {
            slot[last] |= 0xFF << sign;
            slot[last + 1..].fill(0xFF);
        }
    }
}

/// The words of one argument in one call.
pub struct Extent<'harness> {
    pub start: usize,
    pub count: usize,
    /// For an array of open size or in external memory: the word that the harness finds it by, and its first extent.
    pub open: Option<(usize, usize)>,
    element: Scalar,
    argument: &'harness ArgumentWords,
}

impl Extent<'_> {
    /// The words of each element in row-major order, from the argument's start.
    fn places(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let size = words_of(self.element.width());
        (0..).map(move |number| {
            let start = self.argument.slot_of(number) * size;
            start..start + size
        })
    }

    pub fn words(&self, slots: &[u8]) -> Vec<u32> {
        let mut words = vec![0; self.count];
        if let Place::External(_) = self.argument.place {
            bytemuck::cast_slice_mut(&mut words)[..slots.len()].copy_from_slice(slots);
            return words;
        }
        for (slot, place) in slots.chunks_exact(self.element.storage_bytes()).zip(self.places()) {
            pack(self.element, slot, &mut words[place]);
        }
        words
    }

    pub fn fill(&self, words: &[u32], slots: &mut [u8]) {
        if let Place::External(_) = self.argument.place {
            return slots.copy_from_slice(&bytemuck::cast_slice(words)[..slots.len()]);
        }
        for (slot, place) in slots.chunks_exact_mut(self.element.storage_bytes()).zip(self.places()) {
            unpack(self.element, &words[place], slot);
        }
    }
}

impl Tables {
    /// Where the arguments go, given the bytes of each, and the number of words in all.
    pub fn extents(&self, sizes: impl Iterator<Item = usize>) -> Result<(Vec<Extent<'_>>, usize), Fault> {
        let (mut end, mut extents) = (self.map.end, Vec::new());
        for (argument, (port, bytes)) in self.map.arguments.iter().zip(self.signature.ports().zip(sizes)) {
            let (element, size) = (port.array.element, words_of(port.array.element.width()));
            let (start, count, open) = match argument.place {
                Place::At(start) => (start, argument.slots * size, None),
                Place::Open(word) => {
                    let count = bytes / element.storage_bytes() * size;
                    end += count;
                    (end - count, count, Some((word, bytes / port.array.bytes().max(1))))
                }
                Place::External(word) => {
                    let (start, count) = (end.next_multiple_of(PAGE_WORDS), bytes.div_ceil(4));
                    end = (start + count).next_multiple_of(PAGE_WORDS);
                    (start, count, Some((word, bytes / port.array.bytes().max(1))))
                }
            };
            extents.push(Extent { start, count, open, element, argument });
        }
        if end > MOST_WORDS {
            let problem =
                format!("the arguments take {end} words of 32 bits, and a simulator holds {MOST_WORDS}");
            return Err(Fault::new(FaultKind::Memory, problem, &Span::default()));
        }
        Ok((extents, end))
    }
}
