//! The IR's pure operations as nodes. Floats, products and quotients go to the library's units, or
//! are written out where a unit itself is being built.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{
    Affine, Atom, BigInt, Binary, Function, Kind, Operation, Predicate, Scalar, Unary, Value, Values,
};
use num_traits::{One, Signed, ToPrimitive, Zero};
use rustc_hash::FxHashMap;

use super::library::Library;
use crate::circuit::{Graph, NodeId, Operator, UnitOperation, UnitSignature};
use crate::part::Multiplier;

pub struct Arithmetic<'build> {
    pub graph: &'build mut Graph,
    pub multiplier: Multiplier,
    /// `None` while a unit itself is being built.
    pub library: Option<&'build mut Library>,
}

/// A number as the fewest powers of two, each added or subtracted.
fn signed_digits(number: &BigInt) -> Vec<(u32, bool)> {
    let (mut rest, mut place, mut digits) = (number.clone(), 0, Vec::new());
    while !rest.is_zero() {
        if rest.bit(0) {
            let subtracted = rest.bit(1) && rest != BigInt::from(3);
            rest += if subtracted { 1 } else { -1 };
            digits.push((place, subtracted));
        }
        (rest, place) = (rest >> 1, place + 1);
    }
    digits
}

impl Arithmetic<'_> {
    /// `operands` are the nodes of [`Operation::operands`].
    pub fn compute(&mut self, operation: &Operation, values: &Values, operands: &[NodeId]) -> NodeId {
        let result = values.scalar(operation.result());
        let types: Vec<_> = operation.operands().iter().map(|operand| values.scalar(*operand)).collect();
        let on_floats = result.is_float() || types.iter().any(|scalar| scalar.is_float());
        let exact = match (&operation.kind, operands) {
            (Kind::Constant(raw), _) => self.graph.constant(raw.clone()),
            (Kind::Select(..), &[condition, x, y]) => self.graph.select(condition, x, y),
            (Kind::Bitcast(_), &[operand]) => operand,
            (kind, _) if on_floats => self.float(UnitOperation::of(kind), types, result, operands),
            (Kind::Cast(_), &[operand]) => operand,
            (Kind::Unary(Unary::ReverseBits, _), &[operand]) => {
                let bit = |place| self.graph.field(operand, place, Scalar::BOOL);
                let bits: Vec<_> = (0..result.width()).rev().map(bit).collect();
                self.graph.join(&bits, 1)
            }
            (Kind::Binary(binary, ..), &[left, right]) => self.binary(*binary, left, right, result.width()),
            (Kind::Compare(predicate, ..), &[left, right]) => self.compare(*predicate, left, right),
            (kind, _) => unreachable!("{kind:?} is not arithmetic"),
        };
        self.graph.wrap(exact, result.raw())
    }

    /// What a function of integer arithmetic returns.
    pub fn inline(&mut self, function: &Function, arguments: &[NodeId]) -> NodeId {
        let mut nodes: FxHashMap<_, _> =
            function.parameters.iter().copied().zip(arguments.to_vec()).collect();
        for operation in &function.body {
            let operands: Vec<_> = operation.operands().iter().map(|operand| nodes[operand]).collect();
            if let Kind::Return(_) = operation.kind {
                return operands[0];
            }
            nodes.insert(operation.result(), self.compute(operation, &function.values, &operands));
        }
        unreachable!("a body ends by returning")
    }

    fn float(
        &mut self,
        operation: UnitOperation,
        types: Vec<Scalar>,
        result: Scalar,
        operands: &[NodeId],
    ) -> NodeId {
        // One adder then serves both.
        if let (UnitOperation::Binary(Binary::Subtract), &[left, right]) = (operation, operands) {
            let negated = self.float(UnitOperation::Unary(Unary::Negate), vec![result], result, &[right]);
            return self.float(UnitOperation::Binary(Binary::Add), types, result, &[left, negated]);
        }
        if operation.is_light() {
            let library = self.library.as_mut().expect("a unit's floats are lowered");
            let function = library.on_integers(UnitSignature { operation, operands: types, result });
            return self.inline(&function, operands);
        }
        self.unit(operation, types, result, operands)
    }

    fn unit(
        &mut self,
        operation: UnitOperation,
        types: Vec<Scalar>,
        result: Scalar,
        operands: &[NodeId],
    ) -> NodeId {
        let signature = UnitSignature { operation, operands: types, result };
        let unit = self.library.as_mut().expect("units do not nest").unit(signature);
        self.graph.pure(Operator::Unit(unit), operands, Interval::of(result))
    }

    /// The result, of which only the low `width` bits are sure to be right.
    pub fn binary(&mut self, binary: Binary, left: NodeId, right: NodeId, width: u32) -> NodeId {
        match binary {
            Binary::Add => self.graph.add(left, right),
            Binary::Subtract => self.graph.subtract(left, right),
            Binary::Multiply => self.multiply(left, right, width),
            Binary::And | Binary::Or | Binary::Xor => self.graph.bitwise(binary, left, right),
            Binary::Minimum | Binary::Maximum => self.graph.extreme(binary, left, right),
            Binary::ShiftLeft | Binary::ShiftRight => {
                let count = self.graph.wrap(right, Scalar::unsigned(width));
                let fixed = self.graph.known(count).map(|count| count.to_u32().unwrap_or(width).min(width));
                let range = self.graph[left].range.combine(binary, &self.graph[count].range, width);
                match (binary, fixed) {
                    (Binary::ShiftLeft, Some(count)) => self.graph.shift_up(left, count),
                    (Binary::ShiftLeft, None) => self.graph.pure(Operator::ShiftLeft, &[left, count], range),
                    (_, Some(count)) => self.graph.shift_down(left, count),
                    (_, None) => self.graph.pure(Operator::ShiftRight, &[left, count], range),
                }
            }
            Binary::Divide | Binary::Remainder | Binary::FloorDivide | Binary::Modulo => {
                self.divide(binary, left, right)
            }
        }
    }

    fn compare(&mut self, predicate: Predicate, left: NodeId, right: NodeId) -> NodeId {
        let base = match predicate {
            Predicate::Equal | Predicate::NotEqual => self.graph.equal(left, right),
            Predicate::Less | Predicate::GreaterEqual => self.graph.less(left, right),
            Predicate::Greater | Predicate::LessEqual => self.graph.less(right, left),
        };
        let is_base = matches!(predicate, Predicate::Equal | Predicate::Less | Predicate::Greater);
        if is_base { base } else { self.graph.not(base) }
    }

    pub fn affine(&mut self, expression: &Affine, nodes: &FxHashMap<Value, NodeId>) -> NodeId {
        let mut terms = Vec::new();
        for (atom, coefficient) in expression.terms() {
            let atom = match atom {
                Atom::Value(value) => nodes[value],
                Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                    let (inner, divisor) = (self.affine(inner, nodes), self.graph.constant(*divisor));
                    let binary =
                        if let Atom::Modulo(..) = atom { Binary::Modulo } else { Binary::FloorDivide };
                    self.divide(binary, inner, divisor)
                }
            };
            terms.push(self.scale(atom, &(*coefficient).into()));
        }
        let (sum, constant) = (self.graph.sum(&terms), self.graph.constant(expression.constant));
        self.graph.add(sum, constant)
    }

    /// A product with a constant, from shifts and additions.
    fn scale(&mut self, operand: NodeId, factor: &BigInt) -> NodeId {
        let mut terms = [Vec::new(), Vec::new()];
        for (place, subtracted) in signed_digits(factor) {
            terms[usize::from(subtracted)].push(self.graph.shift_up(operand, place));
        }
        let [added, subtracted] = terms.map(|terms| self.graph.sum(&terms));
        let product = self.graph.subtract(added, subtracted);
        let range = self.graph[operand].range.combine(Binary::Multiply, &Interval::point(factor.clone()), 0);
        self.graph.assume(product, &range)
    }

    fn multiply(&mut self, left: NodeId, right: NodeId, width: u32) -> NodeId {
        for (one, other) in [(left, right), (right, left)] {
            if let Some(factor) = self.graph.known(one).cloned()
                && (signed_digits(&factor).len() <= self.multiplier.max_shifted_terms
                    || self.graph.known(other).is_some())
            {
                return self.scale(other, &factor);
            } else if self.graph[one].range.is_below(2) {
                let zero = self.graph.constant(0);
                return self.graph.select(one, other, zero);
            }
        }
        let mut factors = [left, right];
        factors.sort_by_key(|factor| self.graph[*factor].scalar().width());
        if self.library.is_some() {
            let range = self.graph[left].range.combine(Binary::Multiply, &self.graph[right].range, 0);
            let exact = range.scalar().width() <= width;
            let result = if exact { range.scalar() } else { Scalar::unsigned(width) };
            let types = factors.map(|factor| self.graph[factor].scalar()).to_vec();
            let product = self.unit(UnitOperation::Binary(Binary::Multiply), types, result, &factors);
            return if exact { self.graph.assume(product, &range) } else { product };
        }
        let [lefts, rights] = factors.map(|factor| self.pieces(factor));
        let mut terms = Vec::new();
        for (x, x_place) in lefts {
            for &(y, y_place) in rights.iter().filter(|(_, place)| x_place + place < width) {
                let is_plain = [x, y].iter().any(|piece| self.graph[*piece].range.is_below(2));
                let product = if is_plain { self.multiply(x, y, width) } else { self.graph.product(x, y) };
                terms.push(self.graph.shift_up(product, x_place + y_place));
            }
        }
        let range = self.graph[left].range.combine(Binary::Multiply, &self.graph[right].range, 0);
        let sum = self.graph.sum(&terms);
        if range.scalar().width() <= width { self.graph.assume(sum, &range) } else { sum }
    }

    /// Parts that each fit a multiplier, with their places.
    fn pieces(&mut self, factor: NodeId) -> Vec<(NodeId, u32)> {
        let bits = self.multiplier.factor_bits[1];
        let (mut rest, mut place, mut pieces) = (factor, 0, Vec::new());
        while !self.graph[rest].range.fits(Scalar::signed(bits)) {
            pieces.push((self.graph.wrap(rest, Scalar::unsigned(bits - 1)), place));
            (rest, place) = (self.graph.shift_down(rest, bits - 1), place + bits - 1);
        }
        pieces.push((rest, place));
        pieces
    }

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

    fn divide(&mut self, binary: Binary, left: NodeId, right: NodeId) -> NodeId {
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
            if bits < this.multiplier.factor_bits[1] {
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
