//! Keeps a running sum of 65 to 96 bits in two words, which vector lanes can hold.
//!
//! The exact sum of int32 products is such a sum. One word adds up the terms and wraps. The other
//! adds up the terms without their low halves. What those halves come to is the difference of the
//! words, which cannot wrap while there are at most 2^32 terms, so no carry is ever needed.
//!
//! ```text
//! for i in range(n):      =>    for i in range(n):
//!     total += term(i)              low += term(i); high += term(i) >> 32
//!                               total = joined(low, high)
//! ```

use std::collections::VecDeque;

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{
    Affine, ArrayType, Binary, Builder, Function, Kind, Operation, Scalar, Value, Values, contains,
};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

const HALF: u32 = 32;
const WORD: Scalar = Scalar::INT64;

/// Says whether anything changed. The terms are then still computed at the old width.
pub fn split_wide_sums(function: &mut Function) -> bool {
    if !contains(&function.body, |operation| is_wide_array(operation, &function.values)) {
        return false;
    }
    let mut finder = SumFinder {
        values: &function.values,
        ranges: Ranges::new(function),
        definitions: FxHashMap::default(),
        loops: Vec::new(),
        sums: FxHashMap::default(),
    };
    finder.block(&function.body);
    let mut sums = finder.sums;
    sums.retain(|_, sum| sum.terms < 1 << HALF && sum.adding_depth > sum.other_depth);
    if sums.is_empty() {
        return false;
    }
    let mut words = FxHashMap::default();
    function.rewrite(|builder, operation| match operation.kind {
        Kind::Allocate { .. } if sums.contains_key(&operation.result()) => {
            let array = ArrayType::new(WORD, builder.values.array(operation.result()).shape.clone());
            let pair = [(); 2].map(|()| builder.value(operation.kind.clone(), array.clone()));
            let name = builder.values[operation.result()].name.clone();
            for word in pair.iter() {
                builder.values[*word].name.clone_from(&name);
            }
            words.insert(operation.result(), pair);
        }
        Kind::Load { array, ref indices } if let Some(&pair) = words.get(&array) => {
            let whole = join(builder, pair, indices);
            // It keeps its number, by which the finder knows the terms.
            builder.push(Operation::new(Kind::Cast(whole), &operation.results, &operation.span));
        }
        Kind::Store { value, array, indices } if words.contains_key(&array) => {
            let term = sums.get_mut(&array).and_then(|sum| sum.stores.pop_front()).flatten();
            let source = term.map_or(value, |(term, scalar)| builder.cast(term, scalar));
            let upper = builder.binary_with(Binary::ShiftRight, source, HALF);
            for (word, part) in words[&array].into_iter().zip([source, upper]) {
                let mut part = builder.cast(part, WORD);
                if term.is_some() {
                    let old = builder.load(word, indices.clone());
                    part = builder.binary(Binary::Add, old, part);
                }
                builder.store(part, word, indices.clone());
            }
        }
        _ => builder.push(operation),
    });
    true
}

fn is_wide_array(operation: &Operation, values: &Values) -> bool {
    matches!(operation.kind, Kind::Allocate { .. })
        && matches!(values.scalar(operation.result()), Scalar::Integer { width: 65..=96, .. })
}

fn join(builder: &mut Builder, words: [Value; 2], indices: &[Affine]) -> Value {
    let [wrapped, upper] = words.map(|word| builder.load(word, indices.to_vec()));
    let counted = builder.binary_with(Binary::ShiftLeft, upper, HALF);
    let lower = builder.binary(Binary::Subtract, wrapped, counted);
    let lower = builder.cast(lower, Scalar::unsigned(64));
    let [upper, lower] = [upper, lower].map(|part| builder.cast(part, Scalar::signed(128)));
    let upper = builder.binary_with(Binary::ShiftLeft, upper, HALF);
    builder.binary(Binary::Add, upper, lower)
}

/// How a wide local array is used.
#[derive(Default)]
struct Sum {
    /// The loops around its declaration.
    declared_depth: usize,
    /// For each store in order, what it adds and a word that holds that. None if it does not add.
    stores: VecDeque<Option<(Value, Scalar)>>,
    /// At least as many as one element is given.
    terms: u64,
    /// The most loops around an addition, and around any other use, which two words make slower.
    adding_depth: usize,
    other_depth: usize,
}

struct SumFinder<'function> {
    values: &'function Values,
    ranges: Ranges,
    definitions: FxHashMap<Value, &'function Kind>,
    /// The counters of the loops around the operation. A `while` has none.
    loops: Vec<Option<Value>>,
    sums: FxHashMap<Value, Sum>,
}

impl<'function> SumFinder<'function> {
    fn block(&mut self, block: &'function [Operation]) {
        // The loads that still give what their arrays hold, and that no addition has taken.
        let mut fresh: Vec<&Operation> = Vec::new();
        for operation in block {
            let depth = self.loops.len();
            self.definitions.extend(operation.results.first().map(|result| (*result, &operation.kind)));
            match &operation.kind {
                _ if is_wide_array(operation, self.values) => {
                    let sum = Sum { declared_depth: depth, other_depth: depth, ..Sum::default() };
                    self.sums.insert(operation.result(), sum);
                }
                Kind::Load { array, .. } => fresh.extend(self.sums.contains_key(array).then_some(operation)),
                Kind::Store { value, array, indices } if self.sums.contains_key(array) => {
                    let of_array = |load: &mut &Operation| load.operands().contains(array);
                    let mut loads: Vec<_> = fresh.extract_if(.., of_array).collect();
                    let term = self.added_term(*value, indices, &mut loads);
                    let repeats = self.repeats(self.sums[array].declared_depth, indices);
                    let sum = self.sums.get_mut(array).expect("it was just found");
                    sum.stores.push_back(term);
                    if term.is_some() {
                        sum.terms = sum.terms.saturating_add(repeats);
                        sum.adding_depth = sum.adding_depth.max(depth);
                    } else {
                        sum.other_depth = sum.other_depth.max(depth);
                    }
                    self.note_other_loads(&mut loads);
                }
                _ => operation.operands().iter().for_each(|operand| _ = self.sums.remove(operand)),
            }
            for inner in operation.blocks() {
                self.note_other_loads(&mut fresh);
                if !matches!(operation.kind, Kind::If { .. }) {
                    self.loops.push(operation.as_loop().map(|counted| counted.counter));
                }
                self.block(inner);
                self.loops.truncate(depth);
            }
        }
        self.note_other_loads(&mut fresh);
    }

    fn note_other_loads(&mut self, loads: &mut Vec<&Operation>) {
        for load in loads.drain(..) {
            if let Kind::Load { array, .. } = load.kind
                && let Some(sum) = self.sums.get_mut(&array)
            {
                sum.other_depth = sum.other_depth.max(self.loops.len());
            }
        }
    }

    /// What `stored` adds to the load of the same element, which is taken out of `loads`.
    fn added_term(
        &self,
        stored: Value,
        element: &[Affine],
        loads: &mut Vec<&Operation>,
    ) -> Option<(Value, Scalar)> {
        let width = self.values.scalar(stored).width();
        let Kind::Binary(Binary::Add, left, right) = self.definitions.get(&self.uncast(stored, width))?
        else {
            return None;
        };
        [(*left, *right), (*right, *left)].into_iter().find_map(|(old, term)| {
            let (old, range) = (self.uncast(old, width), self.ranges.of(term, self.values));
            let word = [WORD, Scalar::unsigned(64)].into_iter().find(|word| range.fits(*word))?;
            let position = loads.iter().position(|load| {
                load.result() == old && matches!(&load.kind, Kind::Load { indices, .. } if indices == element)
            })?;
            loads.swap_remove(position);
            Some((term, word))
        })
    }

    /// The value before any casts that keep its low `width` bits.
    fn uncast(&self, mut value: Value, width: u32) -> Value {
        while let Some(Kind::Cast(source)) = self.definitions.get(&value)
            && matches!(self.values.scalar(*source), Scalar::Integer { width: own, .. } if own >= width)
        {
            value = *source;
        }
        value
    }

    /// How often the loops from `depth` inward can come to one element.
    fn repeats(&self, depth: usize, indices: &[Affine]) -> u64 {
        let trips = |counter: Value| {
            if indices.iter().any(|index| index.as_value() == Some(counter)) {
                return Some(1);
            }
            let range = self.ranges.of(counter, self.values);
            (range.high - range.low + 1u8).to_u64()
        };
        let each = self.loops[depth..].iter().map(|counter| counter.and_then(trips).unwrap_or(u64::MAX));
        each.fold(1, u64::saturating_mul)
    }
}
