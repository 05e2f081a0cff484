//! Annotations that shape hardware and never change a result, such as `pipeline_ii`.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Unit,
    Integer(i64),
    Text(String),
    List(Vec<Attribute>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(BTreeMap<String, Attribute>);

impl Attributes {
    pub fn set(&mut self, name: &str, attribute: impl Into<Attribute>) {
        self.0.insert(name.to_owned(), attribute.into());
    }

    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.0.remove(name)
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let Some(Attribute::Integer(integer)) = self.get(name) { Some(*integer) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Attribute::Text(text)) = self.get(name) { Some(text) } else { None }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, attribute)| (name.as_str(), attribute))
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
