//! Quotients and remainders: by a constant through its reciprocal, and otherwise by long division.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Binary, Scalar};
use num_traits::{One, Signed, Zero};

use super::Arithmetic;
use crate::circuit::{NodeId, UnitOperation};

impl Arithmetic<'_> {
    /// Whether the operand is negative, and its magnitude.
    fn sign_and_magnitude(&mut self, operand: NodeId) -> (NodeId, NodeId) {
        let zero = self.graph.constant(0);
        let negative = self.graph.less(operand, zero);
        let Interval { low, high } = &self.graph[operand].range;
        let range = Interval::new(0, low.abs().max(high.abs()));
        let magnitude = self.negated_if(negative, operand);
        (negative, self.graph.assume(magnitude, &range))
    }

    fn negated_if(&mut self, condition: NodeId, operand: NodeId) -> NodeId {
        let negated = self.graph.negate(operand);
        self.graph.select(condition, negated, operand)
    }

    pub(super) fn divide(&mut self, binary: Binary, left: NodeId, right: NodeId) -> NodeId {
        let range = self.graph[left].range.combine(binary, &self.graph[right].range, 0);
        let floors = matches!(binary, Binary::FloorDivide | Binary::Modulo);
        let gives_quotient = matches!(binary, Binary::Divide | Binary::FloorDivide);
        let result = match self.graph.known(right).cloned() {
            Some(divisor) if divisor.is_zero() => right,
            Some(divisor)
                if divisor.is_positive() && (floors || self.graph[left].range.is_non_negative()) =>
            {
                let (quotient, rest) = self.divide_by_constant(left, &divisor);
                if gives_quotient { quotient } else { rest }
            }
            None if self.library.is_some() => {
                let types = [left, right].map(|operand| self.graph[operand].scalar()).to_vec();
                self.unit(UnitOperation::Binary(binary), types, range.scalar(), &[left, right])
            }
            _ => {
                let (negative, dividend) = self.sign_and_magnitude(left);
                let (reversed, divisor) = self.sign_and_magnitude(right);
                let (quotient, rest) = match self.graph.known(divisor).cloned() {
                    Some(divisor) => self.divide_by_constant(dividend, &divisor),
                    None => self.long_division(dividend, divisor),
                };
                let (opposed, zero) =
                    (self.graph.bitwise(Binary::Xor, negative, reversed), self.graph.constant(0));
                let inexact = self.graph.less(zero, rest);
                let steps_down = if floors { self.graph.and(opposed, inexact) } else { zero };
                if gives_quotient {
                    let truncated = self.negated_if(opposed, quotient);
                    self.graph.subtract(truncated, steps_down)
                } else {
                    let (rest, step) =
                        (self.negated_if(negative, rest), self.graph.select(steps_down, right, zero));
                    self.graph.add(rest, step)
                }
            }
        };
        self.graph.assume(result, &range)
    }

    /// The floor of the quotient by a positive constant, and what it leaves.
    fn divide_by_constant(&mut self, dividend: NodeId, divisor: &BigInt) -> (NodeId, NodeId) {
        let places = (divisor - 1u32).bits() as u32;
        let range =
            self.graph[dividend].range.combine(Binary::FloorDivide, &Interval::point(divisor.clone()), 0);
        let (bits, is_power) = (self.graph[dividend].scalar().width(), *divisor == BigInt::one() << places);
        let times = |this: &mut Self, operand: NodeId, factor: BigInt| {
            // A subscript is narrow, and should not cost a multiplier.
            if bits < this.part.multiplier.factor_bits[1] {
                return this.scale(operand, &factor);
            }
            let factor = this.graph.constant(factor);
            this.multiply(operand, factor, u32::MAX)
        };
        let quotient = if let Some(only) = range.as_point() {
            self.graph.constant(only.clone())
        } else if is_power {
            let rest = self.graph.constant(divisor - 1u32);
            return (self.graph.shift_down(dividend, places), self.graph.and(dividend, rest));
        } else {
            // Below zero, the quotient is the complement of the complement's.
            let sign = self.graph.shift_down(dividend, bits);
            let folded = self.graph.bitwise(Binary::Xor, dividend, sign);
            let folded = self.graph.assume(folded, &Interval::of(Scalar::unsigned(bits)));
            let product =
                times(self, folded, ((BigInt::one() << (bits + places)) + divisor - 1u32) / divisor);
            let quotient = self.graph.shift_down(product, bits + places);
            let quotient = self.graph.bitwise(Binary::Xor, quotient, sign);
            self.graph.assume(quotient, &range)
        };
        let whole = times(self, quotient, divisor.clone());
        let rest = self.graph.subtract(dividend, whole);
        (quotient, self.graph.assume(rest, &Interval::new(0, divisor - 1u32)))
    }

    /// One bit of the quotient a step, as on paper. Neither operand is negative.
    fn long_division(&mut self, dividend: NodeId, divisor: NodeId) -> (NodeId, NodeId) {
        let most = Interval::new(0, (&self.graph[divisor].range.high - 1u32).max(BigInt::one()));
        let (mut rest, mut bits) = (self.graph.constant(0), Vec::new());
        for place in (0..self.graph[dividend].scalar().width()).rev() {
            let (doubled, next) =
                (self.graph.shift_up(rest, 1), self.graph.field(dividend, place, Scalar::BOOL));
            let partial = self.graph.or(doubled, next);
            let (reduced, zero) = (self.graph.subtract(partial, divisor), self.graph.constant(0));
            let short = self.graph.less(reduced, zero);
            let bound = Interval::new(0, (&self.graph[partial].range.high).min(&most.high).clone());
            let kept = self.graph.select(short, partial, reduced);
            rest = self.graph.assume(kept, &bound);
            bits.push(self.graph.not(short));
        }
        bits.reverse();
        (self.graph.join(&bits, 1), rest)
    }
}
