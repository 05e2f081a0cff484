//! Arithmetic on integers that are too wide for LLVM, which writes out an instruction for every word,
//! or for every pair of words. Compiled code keeps these in memory, and calls [`WideOperation::run`].
//!
//! An integer is its words from the lowest, extended by its sign to fill the last.

use std::cmp::Ordering;

use alluvion_ir::{BigInt, Binary, Predicate, Scalar, Unary};
use serde::{Deserialize, Serialize};

/// Whether a value is held as the address of its slot.
pub fn is_in_memory(scalar: Scalar) -> bool {
    scalar.width() > 1024
}

pub fn word_count(scalar: Scalar) -> usize {
    scalar.storage_bytes().div_ceil(8)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WideKind {
    Unary(Unary),
    Binary(Binary),
    Compare(Predicate),
    Cast,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WideOperation {
    pub kind: WideKind,
    /// The type of each operand.
    pub operand: Scalar,
    pub result: Scalar,
}

#[derive(Clone, Copy)]
struct Integer<'words> {
    words: &'words [u64],
    /// What every higher word would be.
    extension: u64,
}

impl<'words> Integer<'words> {
    fn new(scalar: Scalar, words: &'words [u64]) -> Self {
        let is_negative = scalar.is_signed() && words[words.len() - 1] >> 63 == 1;
        Self { words, extension: if is_negative { u64::MAX } else { 0 } }
    }

    fn word(self, position: i64) -> u64 {
        usize::try_from(position).map_or(0, |position| *self.words.get(position).unwrap_or(&self.extension))
    }

    /// Fills `result` with the bits from `first` up. Those below bit 0 are zeros.
    fn copy_bits(self, first: i64, result: &mut [u64]) {
        for (word, position) in result.iter_mut().zip(first.div_euclid(64)..) {
            let pair = u128::from(self.word(position + 1)) << 64 | u128::from(self.word(position));
            *word = (pair >> first.rem_euclid(64)) as u64;
        }
    }

    fn compare(self, other: Self) -> Ordering {
        let signs = other.extension.cmp(&self.extension);
        signs.then_with(|| self.words.iter().rev().cmp(other.words.iter().rev()))
    }

    /// As the distance of a shift: `limit` if it is more, or negative.
    fn distance(self, limit: u32) -> i64 {
        let is_small = self.words[1..].iter().all(|word| *word == 0);
        if is_small { self.words[0].min(limit.into()) as i64 } else { limit.into() }
    }
}

impl WideOperation {
    /// With one operand, `right` is `left` again.
    pub fn run(&self, result: &mut [u64], left_words: &[u64], right_words: &[u64]) {
        let (left, right) = (Integer::new(self.operand, left_words), Integer::new(self.operand, right_words));
        let width = self.operand.width();
        match self.kind {
            WideKind::Compare(predicate) => result[0] = predicate.holds(Some(left.compare(right))).into(),
            WideKind::Cast if self.operand.is_integer() && self.result.is_integer() => {
                left.copy_bits(0, result)
            }
            WideKind::Binary(Binary::ShiftLeft) => left.copy_bits(-right.distance(width), result),
            WideKind::Binary(Binary::ShiftRight) => left.copy_bits(right.distance(width), result),
            WideKind::Binary(Binary::And) => combine(result, left, right, |left, right| left & right),
            WideKind::Binary(Binary::Or) => combine(result, left, right, |left, right| left | right),
            WideKind::Binary(Binary::Xor) => combine(result, left, right, |left, right| left ^ right),
            WideKind::Binary(Binary::Add) => add(result, left, right, false),
            WideKind::Binary(Binary::Subtract) => add(result, left, right, true),
            WideKind::Binary(Binary::Multiply) => multiply(result, left_words, right_words),
            _ => {
                return self
                    .result
                    .write(&self.exactly(left_words, right_words), bytemuck::cast_slice_mut(result));
            }
        }
        wrap(self.result, result);
    }

    /// The rarer and slower operations, as the interpreter does them.
    fn exactly(&self, left: &[u64], right: &[u64]) -> BigInt {
        let Self { kind, operand, result } = *self;
        let read = |words| operand.read(&bytemuck::cast_slice(words)[..operand.storage_bytes()]);
        match kind {
            WideKind::Unary(operator) => operator.evaluate(operand, &read(left)),
            // A check before this has ruled out a divisor of zero.
            WideKind::Binary(operator) => {
                operator.evaluate(result, (operand, &read(left)), (operand, &read(right))).unwrap_or_default()
            }
            _ => result.convert(operand, &read(left)),
        }
    }
}

fn combine(result: &mut [u64], left: Integer, right: Integer, mut operator: impl FnMut(u64, u64) -> u64) {
    for (word, (left, right)) in result.iter_mut().zip(left.words.iter().zip(right.words)) {
        *word = operator(*left, *right);
    }
}

fn add(result: &mut [u64], left: Integer, right: Integer, subtracts: bool) {
    let mut carry = u128::from(subtracts);
    combine(result, left, right, |left, right| {
        let sum = u128::from(left) + u128::from(if subtracts { !right } else { right }) + carry;
        carry = sum >> 64;
        sum as u64
    });
}

/// The low words of the product, which are the same for signed and unsigned operands.
fn multiply(result: &mut [u64], left: &[u64], right: &[u64]) {
    result.fill(0);
    for (position, factor) in right.iter().enumerate().filter(|(_, factor)| **factor != 0) {
        let mut carry = 0;
        for (word, other) in result[position..].iter_mut().zip(left) {
            let sum = u128::from(*factor) * u128::from(*other) + u128::from(*word) + carry;
            (*word, carry) = (sum as u64, sum >> 64);
        }
    }
}

/// Replaces the bits above the type's width with its extension.
fn wrap(scalar: Scalar, words: &mut [u64]) {
    let (top, spare) = ((scalar.width() as usize - 1) / 64, 63 - (scalar.width() - 1) % 64);
    let raised = words[top] << spare;
    words[top] = if scalar.is_signed() { (raised as i64 >> spare) as u64 } else { raised >> spare };
    let extension = Integer::new(scalar, &words[..=top]).extension;
    words[top + 1..].fill(extension);
}
