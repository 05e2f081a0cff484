//! Straight-line arithmetic written with Rust's operators, for algorithms that are defined as IR.

use std::cell::RefCell;
use std::{mem, ops};

use crate::{BigInt, Binary, Builder, Predicate, Scalar, Unary, Value};

/// A builder that many [`Term`]s share.
pub struct Formula(RefCell<Builder>);

/// A scalar value. Each operator on it appends an operation.
#[derive(Clone, Copy)]
pub struct Term<'f> {
    pub formula: &'f Formula,
    pub value: Value,
}

impl Builder {
    pub fn formula<Output>(&mut self, build: impl FnOnce(&Formula) -> Output) -> Output {
        let formula = Formula(RefCell::new(mem::take(self)));
        let output = build(&formula);
        *self = formula.0.into_inner();
        output
    }
}

impl Formula {
    pub fn term(&self, value: Value) -> Term<'_> {
        Term { formula: self, value }
    }

    pub fn build(&self, build: impl FnOnce(&mut Builder) -> Value) -> Term<'_> {
        self.term(build(&mut self.0.borrow_mut()))
    }

    pub fn constant(&self, scalar: Scalar, raw: impl Into<BigInt>) -> Term<'_> {
        self.build(|builder| builder.constant(scalar, raw))
    }

    pub fn truth(&self, holds: bool) -> Term<'_> {
        self.constant(Scalar::BOOL, holds)
    }
}

/// A term, or a constant that takes its partner's type: an integer is raw, an `f64` is a number.
pub trait Operand<'f> {
    fn beside(self, partner: Term<'f>) -> Term<'f>;
}

impl<'f> Operand<'f> for Term<'f> {
    fn beside(self, _: Term<'f>) -> Term<'f> {
        self
    }
}

impl<'f> Operand<'f> for f64 {
    fn beside(self, partner: Term<'f>) -> Term<'f> {
        partner.formula.build(|builder| builder.number(builder.scalar(partner.value), self))
    }
}

macro_rules! raw_operands {
    ($($integer:ty),*) => {$(
        impl<'f> Operand<'f> for $integer {
            fn beside(self, partner: Term<'f>) -> Term<'f> {
                partner.formula.constant(partner.scalar(), self)
            }
        }
    )*};
}
raw_operands!(i32, u32, i64, u64, u128, BigInt);

macro_rules! comparisons {
    ($($method:ident $predicate:ident),*) => {$(
        pub fn $method(self, other: impl Operand<'f>) -> Self {
            self.compare(Predicate::$predicate, other)
        }
    )*};
}

impl<'f> Term<'f> {
    comparisons!(eq Equal, ne NotEqual, lt Less, le LessEqual, gt Greater, ge GreaterEqual);

    pub fn scalar(self) -> Scalar {
        self.formula.0.borrow().scalar(self.value)
    }

    /// A constant of this term's type.
    pub fn like(self, constant: impl Operand<'f>) -> Self {
        constant.beside(self)
    }

    pub fn unary(self, operator: Unary) -> Self {
        self.formula.build(|builder| builder.unary(operator, self.value))
    }

    pub fn binary(self, operator: Binary, other: impl Operand<'f>) -> Self {
        let mut other = other.beside(self);
        if matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) {
            other = other.cast(self.scalar());
        }
        self.formula.build(|builder| builder.binary(operator, self.value, other.value))
    }

    pub fn compare(self, predicate: Predicate, other: impl Operand<'f>) -> Self {
        let other = other.beside(self);
        self.formula.build(|builder| builder.compare(predicate, self.value, other.value))
    }

    /// A NaN in `self` stays, here and in [`Term::max`].
    pub fn min(self, other: impl Operand<'f>) -> Self {
        self.binary(Binary::Minimum, other)
    }

    pub fn max(self, other: impl Operand<'f>) -> Self {
        self.binary(Binary::Maximum, other)
    }

    /// `chosen` if this condition holds.
    pub fn select(self, chosen: Self, otherwise: impl Operand<'f>) -> Self {
        let otherwise = otherwise.beside(chosen);
        self.formula.build(|builder| builder.select(self.value, chosen.value, otherwise.value))
    }

    /// This term, or `replacement` where `condition` holds.
    pub fn unless(self, condition: Self, replacement: impl Operand<'f>) -> Self {
        condition.select(replacement.beside(self), self)
    }

    pub fn cast(self, target: Scalar) -> Self {
        self.formula.build(|builder| builder.cast(self.value, target))
    }

    pub fn bitcast(self, target: Scalar) -> Self {
        self.formula.build(|builder| builder.bitcast(self.value, target))
    }

    /// The raw value, as an integer.
    pub fn bits(self) -> Self {
        self.bitcast(self.scalar().raw())
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<'f>, addend: impl Operand<'f>) -> Self {
        let (factor, addend) = (factor.beside(self), addend.beside(self));
        self.formula.build(|builder| builder.fused_multiply_add(self.value, factor.value, addend.value))
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Absolute)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// Whether a float's sign bit is set.
    pub fn has_sign(self) -> Self {
        self.bitcast(Scalar::signed(self.scalar().width())).lt(0)
    }

    /// This float, negated if `other` has its sign bit set.
    pub fn times_sign_of(self, other: Self) -> Self {
        let sign = other.bits() & 1u128 << (other.scalar().width() - 1);
        (self.bits() ^ sign).bitcast(self.scalar())
    }

    /// The float sum, and exactly what its rounding lost.
    pub fn sum_and_error(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        let share = sum - self;
        (sum, (self - (sum - share)) + (other - share))
    }

    /// The float product, and exactly what its rounding lost, short of underflow.
    pub fn product_and_error(self, other: Self) -> (Self, Self) {
        let product = self * other;
        (product, self.fma(other, -product))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:ident),*) => {$(
        impl<'f, Other: Operand<'f>> ops::$name<Other> for Term<'f> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                self.binary(Binary::$operator, other)
            }
        }
    )*};
}
operators!(
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, BitAnd bitand And, BitOr bitor Or,
    BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight
);

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.scalar().is_float() { self.unary(Unary::Negate) } else { self.like(0) - self }
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}
