//! The types of values.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Scalar;
use crate::limits::{MAX_ARRAY_BYTES, MAX_RANK};

/// The first extent of a parameter whose length the caller chooses.
pub const DYNAMIC: usize = usize::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Scalar(Scalar),
    Array(ArrayType),
    Stream(StreamType),
}

/// Row-major and contiguous. With no dimensions it is a scalar variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArrayType {
    pub element: Scalar,
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamType {
    /// A scalar, or an array for a stream of blocks.
    pub item: Box<Type>,
    pub depth: usize,
    /// Not empty for an array of streams.
    pub shape: Vec<usize>,
}

/// Named fields packed into one unsigned integer, the first in the lowest bits. Operations see
/// only the integer; the names serve the front end and the host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    pub fields: Vec<(String, Element)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element {
    pub scalar: Scalar,
    pub record: Option<Arc<Record>>,
    /// A `bool`, which any non-zero value sets. A `uint1` keeps the low bit.
    pub truth: bool,
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, record: None, truth: false }
    }
}

impl Record {
    /// Each field with the position of its lowest bit.
    pub fn layout(&self) -> impl Iterator<Item = (&str, &Element, u32)> {
        self.fields.iter().scan(0, |next, (name, element)| {
            let offset = *next;
            *next += element.scalar.width();
            Some((name.as_str(), element, offset))
        })
    }
}

impl ArrayType {
    pub fn new(element: Scalar, shape: impl Into<Vec<usize>>) -> Self {
        Self { element, shape: shape.into() }
    }

    pub fn is_dynamic(&self) -> bool {
        self.shape.first() == Some(&DYNAMIC)
    }

    /// The number of elements; for a dynamic array, of one slice along its first dimension.
    pub fn count(&self) -> usize {
        self.shape
            .iter()
            .filter(|extent| **extent != DYNAMIC)
            .fold(1, |count, extent| count.saturating_mul(*extent))
    }

    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.element.storage_bytes())
    }

    /// The distance in elements between neighbours along each dimension.
    pub fn strides(&self) -> Vec<usize> {
        (0..self.shape.len()).map(|axis| self.shape[axis + 1..].iter().product()).collect()
    }

    /// Why this type cannot exist, if it cannot.
    pub fn validate(&self) -> Result<(), String> {
        if self.shape.len() > MAX_RANK {
            Err(format!("an array may have at most {MAX_RANK} dimensions"))
        } else if self.shape.contains(&0) {
            Err("an array's sizes must be at least 1".into())
        } else if self.shape.iter().skip(1).any(|extent| *extent == DYNAMIC) {
            Err("only the first size of an array may be left open".into())
        } else if self.bytes() > MAX_ARRAY_BYTES {
            let gibibytes = |bytes: usize| bytes >> 30;
            Err(format!(
                "`{self}` needs {} GiB, and the limit for one array is {} GiB",
                gibibytes(self.bytes()),
                gibibytes(MAX_ARRAY_BYTES)
            ))
        } else {
            Ok(())
        }
    }
}

impl StreamType {
    /// Why this type cannot exist, if it cannot.
    pub fn validate(&self) -> Result<(), String> {
        if self.depth == 0 || self.shape.contains(&0) {
            Err("a stream's depth and sizes must be at least 1".into())
        } else if self.shape.len() > MAX_RANK {
            Err(format!("an array of streams may have at most {MAX_RANK} dimensions"))
        } else if matches!(&*self.item, Type::Array(item) if item.is_dynamic()) {
            Err("a stream's items need a known size".into())
        } else {
            Ok(())
        }
    }
}

impl Type {
    /// The scalar itself, or what an array or a stream is made of.
    pub fn element(&self) -> Scalar {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Array(array) => array.element,
            Self::Stream(stream) => stream.item.element(),
        }
    }

    pub fn element_mut(&mut self) -> &mut Scalar {
        match self {
            Self::Scalar(scalar) => scalar,
            Self::Array(array) => &mut array.element,
            Self::Stream(stream) => stream.item.element_mut(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Scalar(_) => &[],
            Self::Array(array) => &array.shape,
            Self::Stream(stream) => &stream.shape,
        }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<ArrayType> for Type {
    fn from(array: ArrayType) -> Self {
        Self::Array(array)
    }
}

fn write_shape(formatter: &mut fmt::Formatter, shape: &[usize]) -> fmt::Result {
    let extents: Vec<_> = shape
        .iter()
        .map(|extent| if *extent == DYNAMIC { "...".into() } else { extent.to_string() })
        .collect();
    if shape.is_empty() { Ok(()) } else { write!(formatter, "[{}]", extents.join(", ")) }
}

/// As a user writes it.
impl fmt::Display for ArrayType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.element)?;
        write_shape(formatter, &self.shape)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(formatter),
            Self::Array(array) => array.fmt(formatter),
            Self::Stream(stream) => {
                write!(formatter, "Stream[{}, {}]", stream.item, stream.depth)?;
                write_shape(formatter, &stream.shape)
            }
        }
    }
}

/// The subscripts of the element at a row-major position. The first extent need not be known.
pub fn subscripts_at(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut subscripts = vec![0; shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
        *subscript = position % extent;
        position /= extent;
    }
    subscripts
}
