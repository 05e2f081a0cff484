//! An array as the bytes that a device holds, and the host's way to and from them.

use std::panic::resume_unwind;
use std::sync::Mutex;
use std::{fmt, thread};

use alluvion_numeric::bulk::{self, Packing};
use serde::{Deserialize, Serialize};

use super::{Choices, Encoding, Layout, LayoutMap};
use crate::text::{parse_scalar, signed_scalar_name};
use crate::{ArrayType, Attribute, Scalar};

/// The slots that a thread takes at a time: enough to be worth starting it for.
const PART_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageType {
    /// As the program declares it.
    pub array: ArrayType,
    /// One for each possible target. The image is in the first.
    pub layouts: Vec<Layout>,
    pub map: LayoutMap,
    /// The size of a buffer that serves any of the layouts. The words are its first `map.bytes()`.
    pub bytes: usize,
}

impl ImageType {
    /// With no layouts it is row-major. The error says why the array cannot have one of them.
    pub fn new(array: &ArrayType, layouts: &[Layout]) -> Result<Self, String> {
        let layouts = if layouts.is_empty() { vec![Layout::default()] } else { layouts.to_vec() };
        let maps = layouts.iter().map(|layout| LayoutMap::new(array, layout));
        let mut maps = maps.collect::<Result<Vec<_>, _>>()?;
        let bytes = maps.iter().map(LayoutMap::bytes).max().unwrap_or_default();
        Ok(Self { array: array.clone(), layouts, map: maps.swap_remove(0), bytes })
    }

    /// Writes the array's slots into an image that is all zeros. False if a packed element's slot
    /// is out of its type's range. A large array is shared among up to `threads` threads.
    #[must_use]
    pub fn encode(&self, slots: &[u8], image: &mut [u8], threads: usize) -> bool {
        let map = self.map.narrowed();
        let pack = |packing: Packing, slots: &[u8], image: &mut [u8]| {
            let (slot_bytes, word_bytes) = part_sizes(&map);
            let parts = slots.chunks(slot_bytes).zip(image.chunks_mut(word_bytes));
            all_parts(parts, threads, |(slots, words)| packing.pack(slots, words))
        };
        match (packing(&map), map.is_in_order()) {
            (None, true) => image[..slots.len()].copy_from_slice(slots),
            (None, false) => map.scatter(slots, image),
            (Some(packing), true) => return pack(packing, slots, image),
            (Some(packing), false) => {
                let mut ordered = vec![0; map.positions() * map.element.storage_bytes()];
                map.scatter(slots, &mut ordered);
                return pack(packing, &ordered, image);
            }
        }
        true
    }

    pub fn decode(&self, image: &[u8], slots: &mut [u8], threads: usize) {
        let map = self.map.narrowed();
        let unpack = |packing: Packing, slots: &mut [u8]| {
            let (slot_bytes, word_bytes) = part_sizes(&map);
            all_parts(
                slots.chunks_mut(slot_bytes).zip(image.chunks(word_bytes)),
                threads,
                |(slots, words)| {
                    packing.unpack(words, slots);
                    true
                },
            );
        };
        let gather = |ordered: &[u8], slots: &mut [u8]| {
            let rows = PART_BYTES.div_ceil(map.slot_pitch()).next_multiple_of(64);
            all_parts(slots.chunks_mut(rows * map.slot_pitch()).enumerate(), threads, |(part, slots)| {
                map.gather(ordered, part * rows, slots);
                true
            });
        };
        match (packing(&map), map.is_in_order()) {
            (None, true) => slots.copy_from_slice(&image[..slots.len()]),
            (None, false) => gather(image, slots),
            (Some(packing), true) => unpack(packing, slots),
            (Some(packing), false) => {
                let mut ordered = vec![0; map.positions() * map.element.storage_bytes()];
                unpack(packing, &mut ordered);
                gather(&ordered, slots);
            }
        }
    }

    /// Checks bytes from outside. The error is the first word whose slot is out of range.
    pub fn check_words(&self, image: &[u8]) -> Result<(), usize> {
        check_slots(self.map.word, &image[..self.map.bytes()])
    }

    /// Whether [`ImageType::encode`] can take these slots for granted. It checks packed ones itself.
    pub fn admits(&self, slots: &[u8]) -> bool {
        packing(&self.map.narrowed()).is_some() || check_slots(self.array.element, slots).is_ok()
    }

    pub fn to_attribute(&self) -> Attribute {
        Attribute::List(vec![
            Attribute::numbers(&signed_scalar_name(self.array.element), self.array.shape.iter().copied()),
            Encoding::Resolved(self.layouts.clone()).to_attribute(),
        ])
    }

    pub fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let Attribute::List(parts) = attribute else { return None };
        let [array, encoding] = &parts[..] else { return None };
        let (element, shape) = array.as_numbers()?;
        let array = ArrayType::new(parse_scalar(element)?, shape);
        array.validate().ok()?;
        Self::new(&array, Encoding::from_attribute(encoding)?.layouts()).ok()
    }
}

/// The bytes of the slots, and of the words, in one part of a packed array.
fn part_sizes(map: &LayoutMap) -> (usize, usize) {
    let group_bytes = map.lanes * map.element.storage_bytes();
    let words = PART_BYTES.div_ceil(group_bytes);
    (words * group_bytes, words * map.word.storage_bytes())
}

/// Whether `work` succeeds on every part.
fn all_parts<Parts: ExactSizeIterator + Send>(
    parts: Parts,
    threads: usize,
    work: impl Fn(Parts::Item) -> bool + Sync,
) -> bool {
    let (workers, queue) = (threads.min(parts.len()), Mutex::new(parts));
    let drain = || std::iter::from_fn(|| queue.lock().ok()?.next()).all(&work);
    thread::scope(|scope| {
        // The others do the share of a thread that cannot be started.
        let others: Vec<_> =
            (1..workers).flat_map(|_| thread::Builder::new().spawn_scoped(scope, drain)).collect();
        drain() && others.into_iter().all(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn packing(map: &LayoutMap) -> Option<Packing> {
    (map.word != map.element).then(|| Packing::new(map.element, map.word.width()))
}

fn check_slots(scalar: Scalar, slots: &[u8]) -> Result<(), usize> {
    let whole = Scalar::integer(8 * scalar.storage_bytes() as u32, scalar.is_signed());
    if whole.width() == scalar.width() { Ok(()) } else { bulk::check_range(whole, slots, scalar.raw()) }
}

/// Two images mean the same if they are described alike.
impl fmt::Display for ImageType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({})", self.array, Choices(&self.layouts[..1]))
    }
}
