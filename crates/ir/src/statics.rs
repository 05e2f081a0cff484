//! Values that a process makes once. No thread ever waits for another here, as it would at a `LazyLock`: a forked
//! process lacks the thread that it would wait for. Threads that race each make the value, and one is kept.

use std::hash::Hash;
use std::ops::Deref;
use std::sync::Mutex;

use once_cell::race::OnceBox;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct Lazy<T> {
    value: OnceBox<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceBox::new(), make }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.make)()))
    }
}

/// The results of a pure function.
pub struct Memo<Key, T>(Mutex<FxHashMap<Key, T>>);

impl<Key: Eq + Hash, T: Clone> Memo<Key, T> {
    pub const fn empty() -> Self {
        Self(Mutex::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn get(&self, key: Key, make: impl FnOnce() -> T) -> T {
        let known = self.0.try_lock().ok().and_then(|results| results.get(&key).cloned());
        known.unwrap_or_else(|| {
            let result = make();
            if let Ok(mut results) = self.0.try_lock() {
                results.insert(key, result.clone());
            }
            result
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn a_memo_remembers_and_never_waits() {
        let memo = Memo::empty();
        assert_eq!((memo.get("key", || 1), memo.get("key", || 2)), (1, 1));
        let _held_for_ever = memo.0.lock();
        assert_eq!(memo.get("other", || 3), 3);
    }
}
