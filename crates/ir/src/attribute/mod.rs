//! Annotations on operations and functions. Each is read and written through a typed [`Key`].

mod keys;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub(crate) use keys::check_written;
use keys::is_internal;
pub use keys::{Key, TensorLoop, Unroll};

use crate::storage::{Placement, PortKind, Resource};

/// A value as text holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Unit,
    Integer(i64),
    Text(String),
    List(Vec<Attribute>),
    /// Only the compiler makes one. Text shows it, and cannot bring it back.
    Placement(Box<Placement>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(BTreeMap<Cow<'static, str>, Attribute>);

impl Attributes {
    pub fn set<Type: AttributeType>(&mut self, key: Key<Type>, value: impl Into<Type>) {
        self.0.insert(key.name(), value.into().into());
    }

    pub fn get<Type: AttributeType>(&self, key: Key<Type>) -> Option<Type::Borrowed<'_>> {
        Type::read(self.0.get(&key.name())?)
    }

    pub fn has<Type: AttributeType>(&self, key: Key<Type>) -> bool {
        self.get(key).is_some()
    }

    pub fn remove<Type: AttributeType>(&mut self, key: Key<Type>) -> Option<Type> {
        Type::read(&self.0.remove(&key.name())?).map(Into::into)
    }

    /// Whether text could not bring them all back.
    pub fn has_internal(&self) -> bool {
        self.0.keys().any(|name| is_internal(name) && *name != Key::TENSOR_LOOP.name())
    }

    /// Sets an attribute that text has named, which no key need know.
    pub(crate) fn set_written(&mut self, name: String, value: Attribute) {
        self.0.insert(name.into(), value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, attribute)| (name.as_ref(), attribute))
    }
}

/// What the value of a [`Key`] can be.
pub trait AttributeType: Into<Attribute> {
    type Borrowed<'value>: Into<Self>;
    /// Completes "it must be".
    const DESCRIPTION: &str;
    fn read(value: &Attribute) -> Option<Self::Borrowed<'_>>;
}

/// A flag. Its value is ignored, because other tools write some flags as `1 : i32`.
impl AttributeType for () {
    type Borrowed<'value> = ();
    const DESCRIPTION: &str = "a flag";

    fn read(_: &Attribute) -> Option<()> {
        Some(())
    }
}

impl AttributeType for i64 {
    type Borrowed<'value> = Self;
    const DESCRIPTION: &str = "an integer";

    fn read(value: &Attribute) -> Option<Self> {
        if let Attribute::Integer(integer) = value { Some(*integer) } else { None }
    }
}

impl AttributeType for String {
    type Borrowed<'value> = &'value str;
    const DESCRIPTION: &str = "a string";

    fn read(value: &Attribute) -> Option<&str> {
        if let Attribute::Text(text) = value { Some(text) } else { None }
    }
}

/// A structure that its reader takes apart.
impl AttributeType for Attribute {
    type Borrowed<'value> = &'value Self;
    const DESCRIPTION: &str = "a list";

    fn read(value: &Attribute) -> Option<&Self> {
        Some(value)
    }
}

impl AttributeType for Unroll {
    type Borrowed<'value> = Self;
    const DESCRIPTION: &str = "a positive factor, or 0 for the whole loop";

    fn read(value: &Attribute) -> Option<Self> {
        i64::read(value).filter(|factor| *factor >= 0).map(Self::from_factor)
    }
}

impl AttributeType for TensorLoop {
    type Borrowed<'value> = Self;
    const DESCRIPTION: &str = "an integer";

    fn read(value: &Attribute) -> Option<Self> {
        i64::read(value).map(|is_reshaped| if is_reshaped == 0 { Self::AsGenerated } else { Self::Reshaped })
    }
}

impl AttributeType for Placement {
    type Borrowed<'value> = &'value Self;
    const DESCRIPTION: &str = "a placement";

    fn read(value: &Attribute) -> Option<&Self> {
        if let Attribute::Placement(placement) = value { Some(placement) } else { None }
    }
}

impl From<&Self> for Placement {
    fn from(placement: &Self) -> Self {
        placement.clone()
    }
}

impl From<Placement> for Attribute {
    fn from(placement: Placement) -> Self {
        Self::Placement(Box::new(placement))
    }
}

/// For an enumeration that text holds by the names of its variants.
macro_rules! named_attribute {
    ($type:ty, $description:literal) => {
        impl AttributeType for $type {
            type Borrowed<'value> = Self;
            const DESCRIPTION: &str = $description;

            fn read(value: &Attribute) -> Option<Self> {
                String::read(value)?.parse().ok()
            }
        }

        impl From<$type> for Attribute {
            fn from(variant: $type) -> Self {
                Self::Text(variant.to_string())
            }
        }
    };
}

named_attribute!(Resource, "a resource of `Memory`, such as BRAM");
named_attribute!(PortKind, "a storage type of `Memory`, such as RAM_2P");

impl From<Unroll> for Attribute {
    fn from(unroll: Unroll) -> Self {
        match unroll {
            Unroll::Completely => Self::Integer(0),
            Unroll::By(factor) => Self::Integer(factor),
        }
    }
}

impl From<TensorLoop> for Attribute {
    fn from(state: TensorLoop) -> Self {
        Self::Integer((state == TensorLoop::Reshaped).into())
    }
}

impl From<&Self> for Attribute {
    fn from(attribute: &Self) -> Self {
        attribute.clone()
    }
}

impl From<String> for Attribute {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<()> for Attribute {
    fn from((): ()) -> Self {
        Self::Unit
    }
}

impl From<i64> for Attribute {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Attribute {
    /// A list that starts with a word which says what the rest is.
    pub fn tagged(tag: &str, items: impl IntoIterator<Item = Self>) -> Self {
        Self::List([tag.into()].into_iter().chain(items).collect())
    }

    pub fn as_tagged(&self) -> Option<(&str, &[Self])> {
        let Self::List(list) = self else { return None };
        if let [Self::Text(tag), items @ ..] = &list[..] { Some((tag, items)) } else { None }
    }

    /// A tag and some sizes, such as `["tiles", 4, 16]`.
    pub fn numbers(tag: &str, numbers: impl IntoIterator<Item = usize>) -> Self {
        Self::tagged(tag, numbers.into_iter().map(|number| Self::Integer(number as i64)))
    }

    pub fn as_numbers(&self) -> Option<(&str, Vec<usize>)> {
        let (tag, items) = self.as_tagged()?;
        let size = |item: &Self| if let Self::Integer(size) = item { (*size).try_into().ok() } else { None };
        Some((tag, items.iter().map(size).collect::<Option<_>>()?))
    }
}
