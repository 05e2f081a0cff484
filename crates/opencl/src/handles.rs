//! Handles, and the application's counts of references to them.
//!
//! The loader reads the dispatch table through a handle before we can check it. So a handle is a
//! cell that is never freed, and that is used again only long after its object has gone.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use alluvion_runtime::lock;
use rustc_hash::FxHashMap;

use crate::codes::{Code, INVALID_VALUE, Outcome};
use crate::dispatch;
use crate::foreign::{Address, status};

const RESTING: usize = 1 << 12;
const UNLISTED: Address = 0;

type Erased = dyn Any + Send + Sync;

struct Entry {
    object: Weak<Erased>,
    /// One for each of the application's references.
    held: Vec<Arc<Erased>>,
}

#[derive(Default)]
struct Registry {
    entries: FxHashMap<Address, Entry>,
    retired: VecDeque<Address>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

pub trait Kind: Send + Sync + 'static {
    /// The error for a handle that is not one of these.
    const INVALID: Code;
}

type Destructor = extern "C" fn(Address, Address);

pub struct Object<T> {
    pub handle: Address,
    /// The application's callbacks for the object's end, each with its data.
    destructors: Mutex<Vec<(Destructor, Address)>>,
    value: T,
}

pub type Shared<T> = Arc<Object<T>>;

pub fn new_cell() -> Address {
    std::ptr::from_mut(Box::leak(Box::new(dispatch::table()))).expose_provenance()
}

impl<T: Kind> Object<T> {
    /// An object that the application does not hold yet.
    pub fn new(value: T) -> Shared<T> {
        let mut registry = lock(&REGISTRY);
        let rested = if registry.retired.len() > RESTING { registry.retired.pop_front() } else { None };
        let object =
            Arc::new(Self { handle: rested.unwrap_or_else(new_cell), destructors: Mutex::default(), value });
        registry.entries.insert(
            object.handle,
            Entry { object: Arc::downgrade(&object) as Weak<Erased>, held: Vec::new() },
        );
        object
    }

    /// An object that the application will never hold, and that so needs no handle.
    pub fn unlisted(value: T) -> Shared<T> {
        Arc::new(Self { handle: UNLISTED, destructors: Mutex::default(), value })
    }

    /// Gives the application a reference.
    pub fn hand_over(self: &Arc<Self>) -> Address {
        lock(&REGISTRY).entries.entry(self.handle).and_modify(|entry| entry.held.push(self.clone()));
        self.handle
    }

    pub fn references(&self) -> u32 {
        lock(&REGISTRY).entries.get(&self.handle).map_or(0, |entry| entry.held.len() as u32)
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        if self.handle == UNLISTED {
            return;
        }
        for (destructor, user_data) in lock(&self.destructors).iter().rev() {
            destructor(self.handle, *user_data);
        }
        let mut registry = lock(&REGISTRY);
        registry.entries.remove(&self.handle);
        registry.retired.push_back(self.handle);
    }
}

pub fn find<T: Kind>(handle: Address) -> Outcome<Shared<T>> {
    let found = lock(&REGISTRY).entries.get(&handle).and_then(|entry| entry.object.upgrade());
    found.and_then(|object| object.downcast().ok()).ok_or(T::INVALID)
}

pub extern "C" fn retain<T: Kind>(handle: Address) -> Code {
    status(|| find::<T>(handle).map(|object| _ = object.hand_over()))
}

pub extern "C" fn release<T: Kind>(handle: Address) -> Code {
    status(|| {
        // This outlives the lock, which the object's drop takes.
        let _object = find::<T>(handle)?;
        let released = lock(&REGISTRY).entries.get_mut(&handle).and_then(|entry| entry.held.pop());
        released.map(drop).ok_or(T::INVALID)
    })
}

pub extern "C" fn set_destructor<T: Kind>(
    handle: Address,
    destructor: Option<Destructor>,
    user_data: Address,
) -> Code {
    status(|| {
        let object = find::<T>(handle)?;
        lock(&object.destructors).push((destructor.ok_or(INVALID_VALUE)?, user_data));
        Ok(())
    })
}
