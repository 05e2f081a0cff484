//! What an expression comes to while a kernel is being compiled.

use std::rc::Rc;
use std::sync::Arc;

use alluvion_ir::{Affine, BigInt, Record, Scalar, Value};
use num_traits::{FromPrimitive, ToPrimitive};

use crate::Object;
use crate::syntax::Definition;
use crate::view::View;

#[derive(Clone, Debug)]
pub enum Term {
    None,
    Bool(bool),
    /// Python's numbers have no type until they meet an operand or a destination that has one.
    Integer(BigInt),
    Float(f64),
    /// A raw constant that does have a type, such as `np.float32(0.2)`.
    Typed(Scalar, BigInt),
    Text(String),
    Tuple(Vec<Term>),
    List(Vec<Term>),
    Dictionary(Vec<(Term, Term)>),
    Slice(Box<[Term; 3]>),
    Object(Object),

    Scalar(Value),
    /// An integer of the given type that is affine in loop counters. It emits nothing until used.
    Index(Affine, Scalar),
    Record(Value, Arc<Record>),
    Array(View),
    /// One stream, or some of an array of streams.
    Stream(View),
    /// A function defined inside the kernel.
    Function(Rc<Definition>),
    /// A function with its template arguments.
    Template(Box<Term>, Vec<Term>),
    /// The pieces of an f-string.
    Format(Vec<Term>),
}

impl Term {
    pub fn integer(value: impl Into<BigInt>) -> Self {
        Self::Integer(value.into())
    }

    /// Whether Python could hold it.
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Tuple(items) | Self::List(items) => items.iter().all(Self::is_constant),
            Self::Dictionary(entries) => {
                entries.iter().all(|(key, value)| key.is_constant() && value.is_constant())
            }
            Self::Slice(parts) => parts.iter().all(Self::is_constant),
            Self::None
            | Self::Bool(_)
            | Self::Integer(_)
            | Self::Float(_)
            | Self::Typed(..)
            | Self::Text(_)
            | Self::Object(_) => true,
            _ => false,
        }
    }

    /// Whether it is a number without a type.
    pub fn is_literal(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Integer(_) | Self::Float(_))
    }

    pub fn is_number(&self) -> bool {
        self.is_literal() || matches!(self, Self::Typed(..) | Self::Scalar(_) | Self::Index(..))
    }

    /// A constant whole number. `M / 2` counts when it comes out whole.
    pub fn as_integer(&self) -> Option<BigInt> {
        match self {
            Self::Bool(truth) => Some((*truth).into()),
            Self::Integer(integer) => Some(integer.clone()),
            Self::Typed(scalar, raw) if scalar.is_integer() => Some(raw.clone()),
            Self::Float(float) if float.fract() == 0.0 => BigInt::from_f64(*float),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_integer()?.to_i64()
    }

    /// The items of a tuple, or the term alone.
    pub fn into_items(self) -> Vec<Term> {
        if let Self::Tuple(items) = self { items } else { vec![self] }
    }
}
