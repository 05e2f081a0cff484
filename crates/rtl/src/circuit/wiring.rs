//! The nodes that only move bits about, and tables in logic.

use std::ops::Range;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Binary, Scalar};
use num_traits::{One, ToPrimitive};

use super::{Graph, NodeId, Operator};

/// A read of a field looks back through this many operations on the word, which keeps a long body linear.
const MAX_STEPS_BACK: usize = 512;

/// Whether a table is linear over bits, as that of a CRC is: each bit of the index flips the same bits of any entry.
pub fn is_linear(entries: &[BigInt]) -> bool {
    let follows = |position: usize| {
        let lowest = 1 << position.trailing_zeros();
        &entries[position] ^ &entries[position - lowest] == &entries[lowest] ^ &entries[0]
    };
    entries.len().is_power_of_two() && (1..entries.len()).all(follows)
}

impl Graph {
    /// The operand as a type holds it.
    pub fn wrap(&mut self, operand: NodeId, scalar: Scalar) -> NodeId {
        match self.known(operand) {
            Some(value) => self.constant(scalar.wrap(value.clone())),
            None if self[operand].range.fits(scalar) => operand,
            None => match self.source_of_bits(operand, 0..scalar.width()) {
                source if source == operand => self.pure(Operator::Wrap, &[operand], Interval::of(scalar)),
                source => self.wrap(source, scalar),
            },
        }
    }

    /// The operand, which is in `range` whenever its value matters.
    pub fn assume(&mut self, operand: NodeId, range: &Interval) -> NodeId {
        let own = &self[operand].range;
        let both = Interval::new((&own.low).max(&range.low).clone(), (&own.high).min(&range.high).clone());
        if both == *own || both.low > both.high {
            operand
        } else {
            self.pure(Operator::Wrap, &[operand], both)
        }
    }

    pub fn shift_up(&mut self, operand: NodeId, count: u32) -> NodeId {
        let Interval { low, high } = &self[operand].range;
        let range = Interval::new(low << count, high << count);
        if count == 0 { operand } else { self.pure(Operator::ShiftUp(count), &[operand], range) }
    }

    pub fn shift_down(&mut self, operand: NodeId, count: u32) -> NodeId {
        let scalar = self[operand].scalar();
        if let (Operator::Wrap, &[whole]) = (self[operand].operator, &self[operand].operands[..])
            && (1..scalar.width()).contains(&count)
            && let source = self.source_of_bits(whole, count..scalar.width())
            && source != whole
        {
            return self.field(source, count, Scalar::integer(scalar.width() - count, scalar.is_signed()));
        }
        let Interval { low, high } = &self[operand].range;
        let range = Interval::new(low >> count, high >> count);
        if count == 0 { operand } else { self.pure(Operator::ShiftDown(count), &[operand], range) }
    }

    /// The bits from `low` up, as a type holds them.
    pub fn field(&mut self, operand: NodeId, low: u32, scalar: Scalar) -> NodeId {
        let source = self.source_of_bits(operand, low..low + scalar.width());
        let shifted = self.shift_down(source, low);
        self.wrap(shifted, scalar)
    }

    pub fn join(&mut self, parts: &[NodeId], width: u32) -> NodeId {
        self.pure(Operator::Join(width), parts, Interval::of(Scalar::unsigned(width * parts.len() as u32)))
    }

    /// `count` bits of `low`, with `high` above them.
    pub fn append(&mut self, low: NodeId, count: u32, high: NodeId) -> NodeId {
        if count == 0 {
            return high;
        }
        let (field, above) = (Scalar::unsigned(count), &self[high].range);
        let below = if self[low].range.fits(field) { self[low].range.clone() } else { Interval::of(field) };
        let range = Interval::new((&above.low << count) + below.low, (&above.high << count) + below.high);
        self.pure(Operator::Append(count), &[low, high], range)
    }

    /// The entry that the index numbers. Any other index gives some entry.
    pub fn lookup(&mut self, index: NodeId, entries: &[BigInt]) -> NodeId {
        let last = entries.len() - 1;
        let index = self.wrap(index, Interval::new(0, last).scalar());
        if let Some(position) = self.known(index).and_then(ToPrimitive::to_usize) {
            return self.constant(entries[position.min(last)].clone());
        }
        let positions = 0..1usize << self[index].scalar().width();
        let options: Vec<_> =
            positions.map(|position| self.constant(entries[position.min(last)].clone())).collect();
        self.multiplex(index, &options)
    }

    /// For a table that [`is_linear`]: the XOR of a constant for each bit of the index that is set.
    pub fn linear_lookup(&mut self, index: NodeId, entries: &[BigInt]) -> NodeId {
        let (zero, first) = (self.constant(0), self.constant(entries[0].clone()));
        (0..entries.len().ilog2()).fold(first, |entry, place| {
            let (is_set, column) =
                (self.field(index, place, Scalar::BOOL), &entries[1 << place] ^ &entries[0]);
            let column = self.constant(column);
            let term = self.select(is_set, column, zero);
            self.bitwise(Binary::Xor, entry, term)
        })
    }

    /// There is an option for each pattern of the index's bits.
    pub fn multiplex(&mut self, index: NodeId, options: &[NodeId]) -> NodeId {
        let first = self[options[0]].range.clone();
        let range = options.iter().fold(first, |range, option| range.union(&self[*option].range));
        self.pure(Operator::Lookup, &[&[index], options].concat(), range)
    }

    /// The `Or` of two fields that do not overlap, which is mere wiring.
    pub(super) fn side_by_side(&mut self, left: NodeId, right: NodeId) -> Option<NodeId> {
        for (low, high) in [(left, right), (right, left)] {
            if let Operator::ShiftUp(count) = self[high].operator
                && self[low].range.is_below(BigInt::one() << count)
            {
                return Some(self.append(low, count, self[high].operands[0]));
            }
        }
        None
    }

    /// The earliest node that has these same bits. So a read of one field of a word does not wait for the
    /// writes of its other fields.
    fn source_of_bits(&self, whole: NodeId, bits: Range<u32>) -> NodeId {
        let are_set =
            |mask: NodeId| self.known(mask).is_some_and(|mask| bits.clone().all(|bit| mask.bit(bit.into())));
        let are_clear = |node: NodeId| match self[node].operator {
            Operator::ShiftUp(count) if count >= bits.end => true,
            _ => self[node].range.is_non_negative() && self[node].range.high.bits() <= bits.start.into(),
        };
        let mut word = whole;
        for _ in 0..MAX_STEPS_BACK {
            word = match (self[word].operator, &self[word].operands[..]) {
                // A mask alone makes nothing wait.
                (Operator::And, &[other, mask]) if word != whole && are_set(mask) => other,
                (Operator::Or, &[other, field] | &[field, other]) if are_clear(field) => other,
                (Operator::Append(count), &[low, _]) if count >= bits.end => low,
                _ => break,
            };
        }
        word
    }
}
