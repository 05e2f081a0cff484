//! Constant tables of numbers.

use super::real::Real;
use super::{Datapath, Number, Spelling, two_to};
use crate::{ArrayType, BigInt, Global, Kind, Scalar, Term};

/// A processor looks a table up with a shuffle if it fills whole vector registers of words.
const LEAST_WORDS: usize = 16;

/// Raw values, and the one that an index picks.
pub struct Table<'d> {
    index: Number<'d>,
    entries: Vec<i128>,
    pub fraction: i32,
}

impl<'d> Table<'d> {
    /// `index` counts from zero, in units of its last place.
    pub fn new(index: Number<'d>, entries: Vec<i128>, fraction: i32) -> Self {
        Self { index, entries, fraction }
    }

    pub fn range(&self) -> (i128, i128) {
        self.entries
            .iter()
            .fold((i128::MAX, i128::MIN), |(low, high), entry| (low.min(*entry), high.max(*entry)))
    }

    pub fn entry(&self) -> Number<'d> {
        let (path, (low, high)) = (self.index.path, self.range());
        let scalar = path.integer_type(low, high);
        let raw = if path.spelling == Spelling::Floats && scalar == Scalar::INT64 {
            let [upper, lower] = [(Scalar::INT32, 32), (Scalar::unsigned(32), 0)]
                .map(|(half, place)| self.read(half, |entry| (entry >> place).into()).cast(scalar));
            upper << 32 | lower
        } else {
            self.read(scalar, BigInt::from)
        };
        path.number(raw, self.fraction, low, high).with_real(|| Some(Real::new(self.floats_less(0.0)?, 0)))
    }

    /// The raw entry less `offset`, as a word.
    pub(super) fn words_less(&self, offset: u64) -> Term<'d> {
        self.read(Scalar::INT32, |entry| (entry - i128::from(offset)).into())
    }

    /// The entry less `offset`, if a float32 holds that for every entry.
    pub(super) fn floats_less(&self, offset: f64) -> Option<Term<'d>> {
        let value = |entry: i128| entry as f64 * two_to(-self.fraction) - offset;
        let is_exact = self.entries.iter().all(|entry| f64::from(value(*entry) as f32) == value(*entry));
        is_exact.then(|| self.read(Scalar::FLOAT32, |entry| (value(entry) as f32).to_bits().into()))
    }

    /// Reads a new global, whose length is a power of two so that a mask keeps any index inside it.
    fn read(&self, element: Scalar, encode: impl Fn(i128) -> BigInt) -> Term<'d> {
        let Datapath { formula, spelling, name, tables } = self.index.path;
        if self.entries.iter().all(|entry| *entry == self.entries[0]) {
            return formula.constant(element, encode(self.entries[0]));
        }
        let least = if *spelling == Spelling::Floats { LEAST_WORDS } else { 2 };
        let length = self.entries.len().next_power_of_two().max(least);
        let array = ArrayType::new(element, [length]);
        let mut slots = vec![0; array.bytes()];
        for (entry, slot) in self.entries.iter().cycle().zip(slots.chunks_mut(element.storage_bytes())) {
            element.write(&element.wrap(encode(*entry)), slot);
        }
        let symbol = format!("{name}_table_{}", tables.borrow().len());
        let global = Global { array: array.clone(), initial: Some(slots.into()), constant: true };
        tables.borrow_mut().push((symbol.clone(), global));
        let position = Number { fraction: 0, ..self.index }.below(length.ilog2() as i32).raw;
        formula.build(|builder| {
            let (table, position) =
                (builder.value(Kind::Global(symbol), array), builder.index(position.value));
            builder.load(table, vec![position])
        })
    }
}
