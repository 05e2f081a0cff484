//! What a table holds, and how it is read.
//!
//! A long table is split. The position's high bits choose a row and its low bits a column. Rows are kept less
//! their least entry, and those that are then alike are kept once: over most exponents, a function of a float
//! is a constant or its argument.
//!
//! ```text
//! y = exp(x)     ->     y = least[high(x)] + rises[row[high(x)], low(x)]
//! ```

use alluvion_ir::{ArrayType, Binary, Builder, Global, Scalar, Value};
use indexmap::IndexSet;

/// The function's value is `least[high] + rises[row[high]][low]`.
pub struct Table {
    low_bits: u32,
    least: Vec<u128>,
    row: Vec<u128>,
    rises: Vec<u128>,
}

fn width_of(entries: &[u128]) -> u32 {
    entries.iter().max().map_or(0, |most| u128::BITS - most.leading_zeros()).max(1)
}

impl Table {
    pub fn whole(results: &[u128]) -> Self {
        Self::split(results, 0)
    }

    /// The split that takes the fewest bits.
    pub fn smallest(results: &[u128]) -> Self {
        let splits = (0..results.len().ilog2()).map(|low_bits| Self::split(results, low_bits));
        splits.min_by_key(Self::bits).unwrap_or_else(|| Self::whole(results))
    }

    fn split(results: &[u128], low_bits: u32) -> Self {
        let (mut distinct, mut least, mut row) = (IndexSet::<Vec<u128>>::new(), Vec::new(), Vec::new());
        for entries in results.chunks(1 << low_bits) {
            let floor = entries.iter().copied().min().unwrap_or(0);
            least.push(floor);
            row.push(distinct.insert_full(entries.iter().map(|entry| entry - floor).collect()).0 as u128);
        }
        Self { low_bits, least, row, rises: distinct.into_iter().flatten().collect() }
    }

    pub fn bits(&self) -> usize {
        [&self.least, &self.row, &self.rises].iter().map(|part| part.len() * width_of(part) as usize).sum()
    }

    /// The entry at an unsigned position, as a `result`. `read` gives the entry of a part, which has a name.
    pub fn look_up(
        &self,
        builder: &mut Builder,
        position: Value,
        result: Scalar,
        mut read: impl FnMut(&mut Builder, &'static str, &[u128], Value) -> Value,
    ) -> Value {
        let (word, address) = (Scalar::unsigned(result.width()), builder.scalar(position));
        let high = builder.binary_with(Binary::ShiftRight, position, self.low_bits);
        let least = read(builder, "table", &self.least, high);
        let mut entry = builder.cast(least, word);
        if self.low_bits > 0 {
            let row = read(builder, "rows", &self.row, high);
            let row = builder.cast(row, address);
            let start = builder.binary_with(Binary::ShiftLeft, row, self.low_bits);
            let low = builder.binary_with(Binary::And, position, (1 << self.low_bits) - 1);
            let position = builder.binary(Binary::Or, start, low);
            let rise = read(builder, "rises", &self.rises, position);
            let rise = builder.cast(rise, word);
            entry = builder.binary(Binary::Add, entry, rise);
        }
        builder.bitcast(entry, result)
    }
}

pub fn constant(entries: &[u128]) -> Global {
    let array = ArrayType::new(Scalar::unsigned(width_of(entries)), [entries.len()]);
    let slots = array.element.pack(entries.iter().map(|entry| (*entry).into()));
    Global { array, initial: Some(slots.into()), constant: true }
}
