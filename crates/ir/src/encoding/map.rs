//! The one map from an index to its bank, word and bit.
//!
//! A bank is a sequence of *positions*, as many in each word as it has lanes. Each axis adds its
//! own share to the bank and to the position, whatever the other subscripts are.

use std::ops::{Add, Mul};

use num_integer::Integer;
use serde::{Deserialize, Serialize};

use super::Layout;
use crate::limits::MAX_ARRAY_BYTES;
use crate::storage::{PartitionKind, Split};
use crate::{Affine, ArrayType, Scalar};

/// A number, or an expression for one: the host and generated code share the arithmetic.
pub trait Subscript: Clone + From<i64> + Add<Self, Output = Self> + Mul<i64, Output = Self> {
    /// The quotient and the remainder.
    fn divide(self, divisor: usize) -> (Self, Self);
}

impl Subscript for i64 {
    fn divide(self, divisor: usize) -> (Self, Self) {
        if divisor == 1 { (self, 0) } else { (self / divisor as i64, self % divisor as i64) }
    }
}

impl Subscript for Affine {
    fn divide(self, divisor: usize) -> (Self, Self) {
        (self.clone().floor_divide(divisor as i64), self.modulo(divisor as i64))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location<Number> {
    pub bank: Number,
    pub word: Number,
    /// The element's lowest bit.
    pub bit: Number,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Axis {
    pub extent: usize,
    pub banks: usize,
    pub cyclic: bool,
    pub bank_stride: usize,
    /// The extent within one bank.
    pub local: usize,
    pub tile: usize,
    /// In positions: from one tile to the next, and from one element of a tile to the next.
    pub outer_stride: usize,
    pub inner_stride: usize,
}

impl Axis {
    /// This axis's share of the bank and of the position.
    pub fn shares<Number: Subscript>(&self, index: Number) -> (Number, Number) {
        let (bank, local) = match self.banks {
            1 => (0.into(), index),
            banks if self.cyclic => {
                let (local, bank) = index.divide(banks);
                (bank, local)
            }
            _ => index.divide(self.local),
        };
        let (outer, inner) = local.divide(self.tile);
        (bank * self.bank_stride as i64, outer * self.outer_stride as i64 + inner * self.inner_stride as i64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayoutMap {
    pub element: Scalar,
    /// An unsigned integer, or the element's own type where elements are not packed.
    pub word: Scalar,
    /// Elements in a word.
    pub lanes: usize,
    pub banks: usize,
    /// Words in each bank.
    pub depth: usize,
    /// Positions from one row to the next.
    row_pitch: usize,
    pub(super) axes: Vec<Axis>,
}

impl LayoutMap {
    /// The error says why the array cannot have the layout.
    pub fn new(array: &ArrayType, layout: &Layout) -> Result<Self, String> {
        let (element, rank) = (array.element, array.shape.len());
        if rank == 0 || array.is_dynamic() {
            return Err("only an array whose sizes are all known can have a layout".into());
        }
        let banked = |axis: usize| layout.banks.iter().filter(move |partition| partition.axis() == axis);
        if layout.tiles.len() > rank
            || layout.transposed && rank < 2
            || layout.tiles.contains(&0)
            || layout.row_bytes == Some(0)
            || (layout.banks.iter())
                .any(|own| own.axis() >= rank || own.factor < 1 || banked(own.axis()).count() > 1)
        {
            return Err(format!("`{layout}` does not suit an array of {rank} dimensions"));
        }
        let (word, lanes) = match layout.word_bits {
            None => (element, 1),
            Some(bits) if bits >= element.width() => {
                (Scalar::unsigned(bits), (bits / element.width()) as usize)
            }
            Some(bits) => {
                return Err(format!(
                    "an element of {} bits does not fit in a word of {bits}",
                    element.width()
                ));
            }
        };
        let axis = |(axis, &extent): (usize, &usize)| {
            let split = banked(axis).next().map_or(Split::Whole, |own| own.split(extent));
            let (banks, local) = (split.banks(extent), split.addresses(extent));
            let cyclic = banked(axis).any(|own| own.kind == PartitionKind::Cyclic);
            let tile = (axis + layout.tiles.len()).checked_sub(rank).map_or(1, |own| layout.tiles[own]);
            Axis { extent, banks, cyclic: cyclic && banks > 1, local, tile, ..Axis::default() }
        };
        let axes = array.shape.iter().enumerate().map(axis).collect();
        let mut map = Self { element, word, lanes, banks: 1, depth: 0, row_pitch: 0, axes };
        map.set_strides(layout).ok_or_else(|| {
            format!(
                "with {layout} it needs more than the {} GiB that one array may have",
                MAX_ARRAY_BYTES >> 30
            )
        })?;
        Ok(map)
    }

    /// `None` if the array would be too large.
    fn set_strides(&mut self, layout: &Layout) -> Option<()> {
        let word_bytes = self.word.storage_bytes();
        let mut fastest_first: Vec<_> = (0..self.axes.len()).rev().collect();
        if layout.transposed {
            fastest_first.swap(0, 1);
        }
        let mut positions: usize = 1;
        for &axis in &fastest_first {
            let axis = &mut self.axes[axis];
            axis.inner_stride = if axis.tile > 1 { positions } else { 0 };
            positions = positions.checked_mul(axis.tile)?;
        }
        for &number in &fastest_first {
            let axis = &mut self.axes[number];
            axis.outer_stride = positions;
            positions = positions.checked_mul(axis.local.div_ceil(axis.tile))?;
            if number == fastest_first[0] {
                if let Some(bytes) = layout.row_bytes {
                    let words = positions.div_ceil(self.lanes);
                    positions = words
                        .checked_next_multiple_of(bytes / bytes.gcd(&word_bytes))?
                        .checked_mul(self.lanes)?;
                }
                self.row_pitch = positions;
            }
        }
        for axis in self.axes.iter_mut().rev() {
            axis.bank_stride = self.banks;
            self.banks *= axis.banks;
        }
        self.depth = positions.div_ceil(self.lanes);
        (self.depth.checked_mul(self.banks)?.checked_mul(word_bytes)? <= MAX_ARRAY_BYTES).then_some(())
    }

    /// The banks lie one after another, and each word has the slot of an integer of its width.
    pub fn bytes(&self) -> usize {
        self.banks * self.depth * self.word.storage_bytes()
    }

    pub fn row_bytes(&self) -> usize {
        self.row_pitch.div_ceil(self.lanes) * self.word.storage_bytes()
    }

    /// The plain array that holds the words. It has an axis for the bank only if there are several.
    pub fn words(&self) -> ArrayType {
        ArrayType::new(self.word, &[self.banks, self.depth][usize::from(self.banks == 1)..])
    }

    pub fn locate<Number: Subscript>(&self, index: &[Number]) -> Location<Number> {
        let shares = self.axes.iter().zip(index).map(|(axis, subscript)| axis.shares(subscript.clone()));
        let (bank, position) =
            shares.fold((0.into(), 0.into()), |sum: (Number, Number), own| (sum.0 + own.0, sum.1 + own.1));
        let (word, lane) = position.divide(self.lanes);
        Location { bank, word, bit: lane * i64::from(self.element.width()) }
    }

    /// The same bytes in the narrowest words that hold whole elements, which suits a processor.
    pub fn narrowed(&self) -> Self {
        let (width, word_bits) = (self.element.width(), self.word.width());
        if !width.is_power_of_two()
            || word_bits as usize != 8 * self.word.storage_bytes()
            || word_bits % width != 0
        {
            return self.clone();
        }
        let word = if width >= 8 { self.element } else { Scalar::unsigned(8) };
        let depth = self.depth * (word_bits / word.width()) as usize;
        Self { word, lanes: (word.width() / width) as usize, depth, ..self.clone() }
    }
}
