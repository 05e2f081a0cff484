//! A value that can tell whether it has been changed.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};

/// Stands for one state of a [`Watched`] value. A copy of the value has the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(u64);

/// Any mutable access ends the current revision, so a cache can see that it is stale without
/// reading what it describes.
#[derive(Clone, Debug, Default)]
pub struct Watched<T> {
    contents: T,
    revision: Option<Revision>,
}

impl<T> Watched<T> {
    pub fn revision(&mut self) -> Revision {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.revision.get_or_insert_with(|| Revision(NEXT.fetch_add(1, Ordering::Relaxed)))
    }
}

impl<T> Deref for Watched<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

impl<T> DerefMut for Watched<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.revision = None;
        &mut self.contents
    }
}

impl<Item, T: FromIterator<Item>> FromIterator<Item> for Watched<T> {
    fn from_iter<Items: IntoIterator<Item = Item>>(items: Items) -> Self {
        Self { contents: items.into_iter().collect(), revision: None }
    }
}

impl<T: IntoIterator> IntoIterator for Watched<T> {
    type Item = T::Item;
    type IntoIter = T::IntoIter;

    fn into_iter(self) -> T::IntoIter {
        self.contents.into_iter()
    }
}
