//! The bytes of the tables that go with compiled code in a saved program.
//!
//! They follow the Rust types with no names or versions, so only the build that wrote them may read them.

use std::cell::RefCell;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Source;

thread_local!(static SOURCES: RefCell<Vec<Arc<Source>>> = const { RefCell::new(Vec::new()) });

fn with_no_sources<T>(work: impl FnOnce() -> T) -> T {
    SOURCES.take();
    let outcome = work();
    SOURCES.take();
    outcome
}

pub fn to_bytes(tables: &impl Serialize) -> Vec<u8> {
    with_no_sources(|| postcard::to_stdvec(tables)).expect("every list knows its length")
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    with_no_sources(|| postcard::from_bytes(bytes)).ok()
}

/// Many spans share a source. The first holds its text, and the others only its number.
pub(crate) mod shared_source {
    use super::*;

    #[derive(Serialize, Deserialize)]
    enum Mention {
        First(Arc<Source>),
        Again(usize),
    }

    pub fn serialize<S: Serializer>(source: &Option<Arc<Source>>, serializer: S) -> Result<S::Ok, S::Error> {
        let mention = |source: &Arc<Source>| {
            SOURCES.with_borrow_mut(|seen| match seen.iter().position(|other| Arc::ptr_eq(other, source)) {
                Some(number) => Mention::Again(number),
                None => {
                    seen.push(source.clone());
                    Mention::First(source.clone())
                }
            })
        };
        source.as_ref().map(mention).serialize(serializer)
    }

    pub fn deserialize<'bytes, D: Deserializer<'bytes>>(
        deserializer: D,
    ) -> Result<Option<Arc<Source>>, D::Error> {
        let mention = Option::deserialize(deserializer)?;
        Ok(SOURCES.with_borrow_mut(|seen| match mention? {
            Mention::Again(number) => seen.get(number).cloned(),
            Mention::First(source) => {
                seen.push(source.clone());
                Some(source)
            }
        }))
    }
}
