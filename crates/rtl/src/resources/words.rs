//! Expressions as gates, bit by bit.

use alluvion_ir::BigInt;

use super::gates::{Bit, Gates, Kind};
use crate::netlist::{Arithmetic, Bitwise, Expression, Form, Signal};

/// The bits of a value, the lowest first.
#[derive(Clone)]
pub struct Word {
    pub bits: Vec<Bit>,
    /// Whether it comes out of logic. Synthesis chooses multipliers before it looks into logic, so it does not
    /// yet know which bits of such a word are constant.
    pub is_computed: bool,
}

impl Word {
    pub fn plain(bits: Vec<Bit>) -> Self {
        Self { bits, is_computed: false }
    }

    pub fn is_constant(&self) -> bool {
        self.bits.iter().all(|bit| bit.is_constant())
    }

    /// Whether synthesis knows from the start that it is a constant.
    fn is_literal(&self) -> bool {
        !self.is_computed && self.is_constant()
    }
}

pub fn constant(value: &BigInt, width: usize) -> Vec<Bit> {
    (0..width as u64).map(|place| Bit::constant(value.bit(place))).collect()
}

/// `read` gives the word of a signal.
pub fn evaluate(
    gates: &mut Gates,
    expression: &Expression,
    read: &mut impl FnMut(&mut Gates, Signal) -> Word,
) -> Word {
    match &expression.form {
        Form::Constant(value) => Word::plain(constant(value, expression.width as usize)),
        Form::Bits(signal) => read(gates, *signal),
        Form::Repeat(bit) => {
            let word = read(gates, *bit);
            Word { bits: word.bits.repeat(expression.width as usize), ..word }
        }
        Form::AnyBit(signal) => {
            let word = read(gates, *signal);
            Word { bits: vec![gates.any(&word.bits)], is_computed: !word.is_literal() }
        }
        Form::Not(inner) => {
            let word = evaluate(gates, inner, read);
            Word { bits: word.bits.iter().map(|bit| !*bit).collect(), is_computed: !word.is_literal() }
        }
        Form::Concatenation(parts) => {
            let mut whole = Word::plain(Vec::with_capacity(expression.width as usize));
            for part in parts.iter().rev() {
                let part = evaluate(gates, part, read);
                whole.bits.extend(part.bits);
                whole.is_computed |= part.is_computed;
            }
            whole
        }
        Form::Bitwise(operator, terms) => {
            let gate = match operator {
                Bitwise::And => Gates::and,
                Bitwise::Or => Gates::or,
                Bitwise::Xor => Gates::xor,
            };
            let terms: Vec<_> = terms.iter().map(|term| evaluate(gates, term, read)).collect();
            let bit =
                |place: usize| gates.tree(gate, &Vec::from_iter(terms.iter().map(|term| term.bits[place])));
            let bits = (0..expression.width as usize).map(bit).collect();
            Word { bits, is_computed: !terms.iter().all(Word::is_literal) }
        }
        Form::Arithmetic { operator, is_signed, operands } => {
            let [left, right] = operands.each_ref().map(|operand| evaluate(gates, operand, read));
            let is_computed = !(left.is_literal() && right.is_literal());
            Word { bits: arithmetic(gates, *operator, *is_signed, left, right), is_computed }
        }
        Form::Priority(options, last) => {
            let (mut otherwise, mut open) = (evaluate(gates, last, read), Vec::new());
            for (condition, value) in options {
                let (condition, value) = (evaluate(gates, condition, read), evaluate(gates, value, read));
                if !condition.is_literal() {
                    open.push((condition.bits[0], value.bits));
                } else if condition.bits[0] == Bit::ONE {
                    otherwise = value;
                    break;
                }
            }
            for (condition, value) in open.iter().rev() {
                otherwise =
                    Word { bits: select(gates, *condition, value, &otherwise.bits), is_computed: true };
            }
            otherwise
        }
    }
}

fn arithmetic(
    gates: &mut Gates,
    operator: Arithmetic,
    is_signed: bool,
    mut left: Word,
    mut right: Word,
) -> Vec<Bit> {
    let sign = |word: &Word| if is_signed { word.bits[word.bits.len() - 1] } else { Bit::ZERO };
    match operator {
        Arithmetic::Add | Arithmetic::Subtract => add(gates, operator, &left.bits, &right.bits),
        Arithmetic::Multiply => multiply(gates, &left, &right),
        Arithmetic::Equal => {
            let differences: Vec<_> =
                left.bits.iter().zip(right.bits).map(|(x, y)| gates.xor(*x, y)).collect();
            vec![!gates.any(&differences)]
        }
        Arithmetic::Less => {
            left.bits.push(sign(&left));
            right.bits.push(sign(&right));
            add(gates, operator, &left.bits, &right.bits).split_off(left.bits.len() - 1)
        }
        Arithmetic::ShiftLeft => shift_up(gates, left.bits, &right.bits, Bit::ZERO),
        Arithmetic::ShiftRight => {
            let filler = sign(&left);
            left.bits.reverse();
            shift_up(gates, left.bits, &right.bits, filler).into_iter().rev().collect()
        }
    }
}

pub fn select(gates: &mut Gates, condition: Bit, chosen: &[Bit], otherwise: &[Bit]) -> Vec<Bit> {
    chosen.iter().zip(otherwise).map(|(x, y)| gates.select(condition, *x, *y)).collect()
}

/// The option that the index numbers.
pub fn choose(gates: &mut Gates, index: &[Bit], mut options: Vec<Vec<Bit>>) -> Vec<Bit> {
    for bit in index {
        options =
            options.chunks(2).map(|pair| select(gates, *bit, &pair[pair.len() - 1], &pair[0])).collect();
    }
    options.remove(0)
}

fn add(gates: &mut Gates, operator: Arithmetic, left: &[Bit], right: &[Bit]) -> Vec<Bit> {
    let subtracts = operator != Arithmetic::Add;
    let (mut carry, mut sums) = (Bit::constant(subtracts), Vec::with_capacity(left.len()));
    for (x, y) in left.iter().zip(right) {
        let y = if subtracts { !*y } else { *y };
        let (sum, next) = if left.len() < gates.logic.min_carry_bits as usize {
            let differs = gates.xor(*x, y);
            (gates.xor(differs, carry), gates.select(differs, carry, y))
        } else {
            gates.add(*x, y, carry, operator == Arithmetic::Less)
        };
        sums.push(sum);
        carry = next;
    }
    sums
}

fn multiply(gates: &mut Gates, left: &Word, right: &Word) -> Vec<Bit> {
    let width = left.bits.len();
    if left.is_literal() && right.is_literal() {
        let value = |word: &Word| {
            word.bits.iter().rfold(BigInt::ZERO, |high, bit| 2 * high + u8::from(*bit == Bit::ONE))
        };
        return constant(&(value(left) * value(right)), width);
    }
    let mut low_zeros = 0;
    for (factor, other) in
        [(left, right), (right, left)].into_iter().filter(|(factor, _)| !factor.is_computed)
    {
        let (low, high) =
            factor.bits.split_at(factor.bits.iter().take_while(|bit| **bit == Bit::ZERO).count());
        // A factor with at most one bit that may be set needs no multiplier.
        if high.iter().skip(1).all(|bit| *bit == Bit::ZERO) {
            let gated = other.bits.iter().take(high.len()).map(|bit| gates.and(*bit, high[0]));
            return low.iter().copied().chain(gated).collect();
        }
        low_zeros += low.len();
    }
    let (left, right) = (&left.bits[..], &right.bits[..]);
    let product = gates.gate(Kind::Multiplier, &[left.min(right), left.max(right)].concat());
    let bit = |place| {
        if place < low_zeros { Bit::ZERO } else { gates.gate(Kind::Product(place as u32), &[product]) }
    };
    (0..width).map(bit).collect()
}

fn shift_up(gates: &mut Gates, mut bits: Vec<Bit>, count: &[Bit], filler: Bit) -> Vec<Bit> {
    let (near, far) = count.split_at(count.len().min(bits.len().next_power_of_two().ilog2() as usize));
    for (place, moves) in near.iter().enumerate() {
        bits = select(gates, *moves, &[vec![filler; 1 << place], bits.clone()].concat(), &bits);
    }
    let leaves = gates.any(far);
    select(gates, !leaves, &bits, &vec![filler; bits.len()])
}
