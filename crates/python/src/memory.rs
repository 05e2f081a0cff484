//! The bytes of NumPy arrays. `unsafe` because NumPy owns them and hands out only a pointer.
#![allow(unsafe_code)]

use std::ops::Range;
use std::os::raw::c_int;

use alluvion_ir::Argument;
use numpy::npyffi::{NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use smallvec::SmallVec;

pub type Array<'python> = Bound<'python, PyUntypedArray>;

fn header(array: &Array) -> (*mut u8, c_int, usize) {
    // SAFETY: the pointer is to a live array object.
    let object = unsafe { &(*array.as_array_ptr()).fields };
    (object.data.cast(), object.flags, object.descr as usize)
}

/// Whether the elements lie aligned and in row-major order, with no gaps.
pub fn is_plain(array: &Array) -> bool {
    header(array).1 & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED)
        == NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
}

pub fn is_writeable(array: &Array) -> bool {
    header(array).1 & NPY_ARRAY_WRITEABLE != 0
}

/// Whether the dtype is this very object, as it is for nearly all arrays of a built-in dtype.
pub fn has_dtype(array: &Array, dtype: &Py<PyArrayDescr>) -> bool {
    header(array).2 == dtype.as_ptr() as usize
}

/// Addresses that cover every element, whatever the strides.
pub fn addresses(array: &Array) -> Range<usize> {
    let (start, element_bytes) = (header(array).0 as usize, array.dtype().itemsize());
    let reaches = array
        .shape()
        .iter()
        .zip(array.strides())
        .map(|(extent, stride)| extent.saturating_sub(1) as isize * stride);
    reaches.fold(start..start + element_bytes, |range, reach| {
        range.start.wrapping_add_signed(reach.min(0))..range.end + reach.max(0) as usize
    })
}

/// A new array whose elements are not set.
pub fn empty<'python>(shape: &[usize], dtype: &Bound<'python, PyArrayDescr>) -> PyResult<Array<'python>> {
    let mut extents: SmallVec<[isize; 4]> = shape.iter().map(|extent| *extent as isize).collect();
    // SAFETY: `extents` has the stated length, and the call takes over the new reference to `dtype`.
    unsafe {
        let array = PY_ARRAY_API.PyArray_Empty(
            dtype.py(),
            extents.len() as c_int,
            extents.as_mut_ptr(),
            dtype.clone().into_dtype_ptr(),
            0,
        );
        Ok(Bound::from_owned_ptr_or_err(dtype.py(), array)?.cast_into_unchecked())
    }
}

/// An array over bytes that stay where they are for as long as `owner` lives.
pub fn borrowed<'python>(bytes: &mut [u8], owner: &Bound<'python, PyAny>) -> Bound<'python, PyAny> {
    // SAFETY: the array keeps `owner` alive.
    unsafe { numpy::PyArray1::borrow_from_array(&numpy::ndarray::aview_mut1(bytes), owner.clone()) }
        .into_any()
}

/// The memory of a plain array that holds no Python objects.
pub struct Slots<'python> {
    array: Array<'python>,
    length: usize,
}

impl<'python> Slots<'python> {
    /// `element_bytes` must be the size of the array's dtype.
    pub fn new(array: Array<'python>, element_bytes: usize) -> Self {
        assert!(is_plain(&array), "only a plain array's bytes are its slots");
        debug_assert_eq!(element_bytes, array.dtype().itemsize());
        Self { length: array.shape().iter().product::<usize>() * element_bytes, array }
    }

    /// The array's memory, if it is plain and has just this dtype and shape. It is the path of
    /// nearly every call, so it reads the array's header and nothing else.
    #[inline]
    pub fn matching(
        object: &Bound<'python, PyAny>,
        dtype: &Py<PyArrayDescr>,
        shape: &[usize],
        length: usize,
    ) -> Option<Self> {
        let array = object.cast_exact::<PyUntypedArray>().ok()?;
        let matches = has_dtype(array, dtype) && is_plain(array) && array.shape().iter().eq(shape);
        matches.then(|| Self { array: array.clone(), length })
    }

    pub fn of(array: Array<'python>) -> Self {
        let element_bytes = array.dtype().itemsize();
        Self::new(array, element_bytes)
    }

    pub fn array(&self) -> &Array<'python> {
        &self.array
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a plain array has `length` bytes, which live as long as our reference to it.
        unsafe { std::slice::from_raw_parts(header(&self.array).0, self.length) }
    }

    /// The caller must have checked that no other `Slots` in use overlaps this one.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(is_writeable(&self.array));
        // SAFETY: as in `bytes`. A Python thread that writes meanwhile races as it would with NumPy.
        unsafe { std::slice::from_raw_parts_mut(header(&self.array).0, self.length) }
    }

    pub fn argument(&mut self, written: bool) -> Argument<'_> {
        if written { Argument::Write(self.bytes_mut()) } else { Argument::Read(self.bytes()) }
    }
}
