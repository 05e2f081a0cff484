//! A mutex that still works after a fork.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use crate::fork::Owner;

/// A forked process has only the thread that forked, so a plain mutex that another thread held would stay
/// locked there for ever. This one goes on with the value at the fork if it was free, and otherwise with
/// the default, since the value may be half changed.
pub struct PerProcess<T> {
    owner: Owner,
    value: Mutex<T>,
    /// What takes its place in a forked process.
    successor: OnceLock<Box<Self>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self { owner: Owner::this_process(), value: Mutex::new(value), successor: OnceLock::new() }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let mut current = self;
        while !current.owner.is_this_process() {
            current = current.successor.get_or_init(|| Box::new(Self::new(current.inheritance())));
        }
        current.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn inheritance(&self) -> T {
        match self.value.try_lock() {
            Ok(mut value) => std::mem::take(&mut value),
            Err(TryLockError::WouldBlock | TryLockError::Poisoned(_)) => T::default(),
        }
    }
}
