//! Combinational logic. Nothing is ever extended or cut implicitly: operands have the width of the result,
//! except those of comparisons, conditions and shift counts.

use std::ops::{BitAnd, BitOr, Not};

use alluvion_ir::BigInt;
use num_traits::One;

use super::SignalId;

/// A declared signal, or some neighbouring bits of one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal {
    pub id: SignalId,
    pub low: u32,
    pub width: u32,
}

impl Signal {
    pub fn slice(self, low: u32, width: u32) -> Self {
        assert!(low + width <= self.width, "a slice lies within its signal");
        Self { id: self.id, low: self.low + low, width }
    }

    pub fn bit(self, place: usize) -> Self {
        self.slice(place as u32, 1)
    }

    /// `width` bits from `low` up of the number that it holds, extended as far as that takes.
    pub fn field(self, low: u32, width: u32, is_signed: bool) -> Expression {
        let held = self.width.saturating_sub(low).min(width);
        let sign = self.slice(self.width - 1, 1);
        let extension = match (width - held, is_signed) {
            (0, _) => return self.slice(low, width).into(),
            (missing, false) => Expression::constant(0, missing),
            (1, true) => sign.into(),
            (missing, true) => Expression { width: missing, form: Form::Repeat(sign) },
        };
        if held == 0 { extension } else { Expression::concatenate([extension, self.slice(low, held).into()]) }
    }

    pub fn equals(self, number: usize) -> Expression {
        Expression::arithmetic(
            Arithmetic::Equal,
            false,
            self.into(),
            Expression::constant(number, self.width),
        )
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    pub width: u32,
    pub form: Form,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Form {
    /// Never negative.
    Constant(BigInt),
    Bits(Signal),
    /// Copies of one bit.
    Repeat(Signal),
    /// Whether any bit is set.
    AnyBit(Signal),
    Not(Box<Expression>),
    /// Of two or more terms.
    Bitwise(Bitwise, Vec<Expression>),
    /// The highest part first.
    Concatenation(Vec<Expression>),
    Arithmetic {
        operator: Arithmetic,
        is_signed: bool,
        operands: Box<[Expression; 2]>,
    },
    /// The value of the first option whose condition holds, or else the last expression.
    Priority(Vec<(Expression, Expression)>, Box<Expression>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
}

impl Expression {
    /// The low bits of a number.
    pub fn constant(value: impl Into<BigInt>, width: u32) -> Self {
        Self { width, form: Form::Constant(value.into() & ((BigInt::one() << width) - 1)) }
    }

    pub fn always() -> Self {
        Self { width: 1, form: Form::Constant(BigInt::one()) }
    }

    pub fn is_always(&self) -> bool {
        self.width == 1 && matches!(&self.form, Form::Constant(value) if value.is_one())
    }

    pub fn as_signal(&self) -> Option<Signal> {
        if let Form::Bits(signal) = self.form { Some(signal) } else { None }
    }

    /// With no terms, it is one bit: set for `And`, and otherwise clear.
    pub fn bitwise(operator: Bitwise, terms: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for term in terms {
            match term.form {
                Form::Bitwise(inner, own) if inner == operator => flat.extend(own),
                _ if operator == Bitwise::And && term.is_always() => {}
                _ => flat.push(term),
            }
        }
        match flat.len() {
            0 => Self::constant(operator == Bitwise::And, 1),
            1 => flat.remove(0),
            _ => Self { width: flat[0].width, form: Form::Bitwise(operator, flat) },
        }
    }

    pub fn any(terms: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::bitwise(Bitwise::Or, terms.into_iter().map(Into::into))
    }

    pub fn all(terms: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::bitwise(Bitwise::And, terms.into_iter().map(Into::into))
    }

    pub fn concatenate(highest_first: impl IntoIterator<Item = Self>) -> Self {
        let mut parts: Vec<_> = highest_first.into_iter().filter(|part| part.width > 0).collect();
        if parts.len() == 1 {
            return parts.remove(0);
        }
        Self { width: parts.iter().map(|part| part.width).sum(), form: Form::Concatenation(parts) }
    }

    pub fn arithmetic(operator: Arithmetic, is_signed: bool, left: Self, right: Self) -> Self {
        let width = if matches!(operator, Arithmetic::Equal | Arithmetic::Less) { 1 } else { left.width };
        Self { width, form: Form::Arithmetic { operator, is_signed, operands: Box::new([left, right]) } }
    }

    pub fn select(condition: impl Into<Self>, chosen: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let chosen = chosen.into();
        Self {
            width: chosen.width,
            form: Form::Priority(vec![(condition.into(), chosen)], Box::new(otherwise.into())),
        }
    }

    /// The value of the option whose condition holds, where at most one does. With no options it is zero.
    pub fn one_of(options: impl IntoIterator<Item = (Self, Self)>, width: u32) -> Self {
        /// Tools' parsers run out of stack on a chain of a few thousand conditions, so a long one is a tree.
        const MAX_CHAIN: usize = 64;
        let mut options = Vec::from_iter(options);
        while options.len() > MAX_CHAIN {
            let group = |group: &[(Self, Self)]| {
                (
                    Self::any(group.iter().map(|(condition, _)| condition.clone())),
                    Self::one_of(group.to_vec(), width),
                )
            };
            options = options.chunks(MAX_CHAIN).map(group).collect();
        }
        let Some((_, last)) = options.pop() else { return Self::constant(0, width) };
        options.retain(|(_, value)| *value != last);
        if options.is_empty() { last } else { Self { width, form: Form::Priority(options, Box::new(last)) } }
    }
}

impl From<Signal> for Expression {
    fn from(signal: Signal) -> Self {
        Self { width: signal.width, form: Form::Bits(signal) }
    }
}

/// `&`, `|` and `!` work bit by bit, on signals and expressions alike.
macro_rules! bitwise_operators {
    ($($operand:ty),*) => {$(
        impl<Other: Into<Expression>> BitAnd<Other> for $operand {
            type Output = Expression;

            fn bitand(self, other: Other) -> Expression {
                Expression::bitwise(Bitwise::And, [self.into(), other.into()])
            }
        }

        impl<Other: Into<Expression>> BitOr<Other> for $operand {
            type Output = Expression;

            fn bitor(self, other: Other) -> Expression {
                Expression::bitwise(Bitwise::Or, [self.into(), other.into()])
            }
        }

        impl Not for $operand {
            type Output = Expression;

            fn not(self) -> Expression {
                Expression { width: self.width, form: Form::Not(Box::new(self.into())) }
            }
        }
    )*};
}

bitwise_operators!(Signal, Expression);
