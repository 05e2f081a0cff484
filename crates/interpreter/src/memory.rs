//! Arrays as the interpreter holds them.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use alluvion_ir::{ArrayType, BigInt, Fault, FaultKind, Scalar, Span, fill_template};

/// A reference to an array's elements.
#[derive(Clone)]
pub struct Array(Arc<Storage>);

struct Storage {
    array_type: ArrayType,
    bytes: Mutex<Vec<u8>>,
}

impl Array {
    pub fn zeros(array_type: &ArrayType, span: &Span) -> Result<Self, Fault> {
        let bytes = bytemuck::allocation::try_zeroed_vec(array_type.bytes())
            .map_err(|()| Fault::out_of_memory(array_type.bytes(), span))?;
        Ok(Self(Arc::new(Storage { array_type: array_type.clone(), bytes: Mutex::new(bytes) })))
    }

    /// A new array with a copy of `bytes`, which also give an open first extent its value.
    pub fn holding(array_type: &ArrayType, bytes: &[u8], span: &Span) -> Result<Self, Fault> {
        let mut sized = array_type.clone();
        if sized.is_dynamic() {
            sized.shape[0] = bytes.len() / array_type.bytes();
        }
        let array = Self::zeros(&sized, span)?;
        array.bytes().copy_from_slice(bytes);
        Ok(array)
    }

    pub fn copied(&self, span: &Span) -> Result<Self, Fault> {
        Self::holding(&self.0.array_type, &self.bytes(), span)
    }

    pub fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.array_type.shape
    }

    /// The bytes of the element at `indices`. `name` and `span` are for the fault if there is none.
    pub fn slot(
        &self,
        indices: impl Iterator<Item = i64>,
        name: &str,
        span: &Span,
    ) -> Result<Range<usize>, Fault> {
        let size = self.0.array_type.element.storage_bytes();
        let start = size * flat_position(self.shape(), indices, name, span)?;
        Ok(start..start + size)
    }

    pub fn read(&self, slot: Range<usize>) -> BigInt {
        self.0.array_type.element.read(&self.bytes()[slot])
    }

    pub fn write(&self, slot: Range<usize>, raw: &BigInt) {
        self.0.array_type.element.write(raw, &mut self.bytes()[slot]);
    }
}

pub fn flat_position(
    shape: &[usize],
    indices: impl Iterator<Item = i64>,
    name: &str,
    span: &Span,
) -> Result<usize, Fault> {
    indices.zip(shape).enumerate().try_fold(0, |position, (axis, (index, &extent))| {
        if (0..extent as i64).contains(&index) {
            return Ok(position * extent + index as usize);
        }
        let details = [index, extent as i64].map(|number| (Scalar::Index, number.into()));
        Err(Fault::new(FaultKind::Index, fill_template(&Fault::out_of_range(name, axis), details), span))
    })
}
