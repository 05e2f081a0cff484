//! The pointers that an application passes. `unsafe` because only the application can make them
//! valid: each is null, or as large and as long-lived as the specification demands of that argument.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::codes::{Code, INVALID_VALUE, OUT_OF_RESOURCES, Outcome, require};

/// A handle, or any other pointer that is only passed on.
pub type Address = usize;

/// A place for one result.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    pub fn set(&self, value: T) {
        if self.is_wanted() {
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct List<T>(*const T);

impl<T: Copy + Default + PartialEq> List<T> {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Empty if it is null.
    pub fn take(&self, count: u32) -> Vec<T> {
        (0..count as usize)
            .filter(|_| !self.is_null())
            .map(|position| unsafe { self.0.add(position).read_unaligned() })
            .collect()
    }

    /// Names and values, up to a name of zero.
    pub fn properties(&self) -> Vec<[T; 2]> {
        let at = |position| unsafe { self.0.add(position).read_unaligned() };
        let present = |pair: &usize| !self.is_null() && at(2 * pair) != T::default();
        (0..).take_while(present).map(|pair| [at(2 * pair), at(2 * pair + 1)]).collect()
    }

    /// The properties as a query gives them back: with their final zero, unless there was no list.
    pub fn as_given(&self) -> Vec<T> {
        self.properties().into_iter().flatten().chain((!self.is_null()).then(T::default)).collect()
    }
}

#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Text(*const c_char);

impl Text {
    /// Its first `length` bytes, or for zero all before its own end.
    pub fn bytes(&self, length: usize) -> Outcome<&[u8]> {
        require(!self.0.is_null(), INVALID_VALUE)?;
        Ok(match length {
            0 => unsafe { CStr::from_ptr(self.0) }.to_bytes(),
            _ => unsafe { std::slice::from_raw_parts(self.0.cast(), length) },
        })
    }

    pub fn get(&self) -> Outcome<&str> {
        str::from_utf8(self.bytes(0)?).map_err(|_| INVALID_VALUE)
    }
}

/// Memory whose size is another argument. A queued command may use it from another thread.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Bytes(*mut u8);

unsafe impl Send for Bytes {}
unsafe impl Sync for Bytes {}

impl Bytes {
    pub fn of(memory: &mut [u8]) -> Self {
        Self(memory.as_mut_ptr())
    }

    pub fn address(self) -> Address {
        self.0.expose_provenance()
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn as_list<T>(self) -> List<T> {
        List(self.0.cast())
    }

    pub fn after(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    pub fn read<'call>(self, count: usize) -> Outcome<&'call [u8]> {
        require(!self.is_null(), INVALID_VALUE).map(|()| unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    pub fn write<'call>(self, count: usize) -> Outcome<&'call mut [u8]> {
        require(!self.is_null(), INVALID_VALUE)
            .map(|()| unsafe { std::slice::from_raw_parts_mut(self.0, count) })
    }

    /// The two may overlap.
    pub fn copy_from(self, source: Self, count: usize) -> Outcome {
        require(!self.is_null() && !source.is_null(), INVALID_VALUE)
            .map(|()| unsafe { self.0.copy_from(source.0, count) })
    }
}

/// The bytes that a query gives.
pub type Answer = Outcome<Vec<u8>>;

/// What a query can answer with.
pub trait Info {
    fn bytes(&self) -> Vec<u8>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Info for $number {
            fn bytes(&self) -> Vec<u8> {
                self.to_ne_bytes().into()
            }
        }
    )*};
}
numbers!(i32, u32, u64, usize);

impl<T: Info> Info for [T] {
    fn bytes(&self) -> Vec<u8> {
        self.iter().flat_map(T::bytes).collect()
    }
}

/// The bytes of a C string.
pub fn string(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

/// The end of every `clGet...Info`.
pub fn answer(room: usize, target: Bytes, size: Out<usize>, value: impl FnOnce() -> Answer) -> Code {
    status(|| {
        let value = value()?;
        if !target.is_null() {
            require(room >= value.len(), INVALID_VALUE)?;
            target.write(value.len())?.copy_from_slice(&value);
        }
        size.set(value.len());
        Ok(())
    })
}

/// A fault of our own must not unwind into C.
pub fn contained<T>(body: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(OUT_OF_RESOURCES))
}

/// The body of an entry point that returns a code.
pub fn status(body: impl FnOnce() -> Outcome) -> Code {
    contained(body).err().unwrap_or(0)
}

/// The body of an entry point that returns a pointer, and its code through its last argument.
pub fn created(code: Out<Code>, body: impl FnOnce() -> Outcome<Address>) -> Address {
    let outcome = contained(body);
    code.set(outcome.err().unwrap_or(0));
    outcome.unwrap_or(0)
}
