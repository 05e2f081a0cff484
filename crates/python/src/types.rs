//! Scalar types as Python holds them.

use std::sync::Arc;

use alluvion_ir::{Element, Record, Scalar};
use alluvion_numeric::{FixedFormat, FloatFormat, bulk};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The element type behind each class of `alluvion.ir.types`.
#[pyclass(name = "Scalar", module = "alluvion._native", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PyScalar(pub Element);

impl PyScalar {
    fn checked(scalar: Scalar) -> PyResult<Self> {
        scalar.validate().map(|scalar| Self(scalar.into())).map_err(PyValueError::new_err)
    }
}

/// A size that is out of range stays out of range, so that `validate` names the limit.
fn clamped<Size: TryFrom<i64>>(size: i64, otherwise: Size) -> Size {
    Size::try_from(size.max(0)).unwrap_or(otherwise)
}

#[pymethods]
impl PyScalar {
    #[staticmethod]
    fn integer(width: i64, signed: bool) -> PyResult<Self> {
        Self::checked(Scalar::integer(clamped(width, u32::MAX), signed))
    }

    #[staticmethod]
    fn boolean() -> Self {
        Self(Element { truth: true, ..Scalar::BOOL.into() })
    }

    #[staticmethod]
    fn fixed(width: i64, fraction: i32, signed: bool) -> PyResult<Self> {
        Self::checked(Scalar::Fixed(FixedFormat::new(clamped(width, u32::MAX), fraction, signed)))
    }

    #[staticmethod]
    fn floating(exponent_bits: i64, mantissa_bits: i64) -> PyResult<Self> {
        let plain = FloatFormat::ieee(exponent_bits.clamp(2, 15) as u8, clamped(mantissa_bits, u8::MAX));
        Self::checked(Scalar::Float(FloatFormat { exponent_bits: clamped(exponent_bits, u8::MAX), ..plain }))
    }

    #[staticmethod]
    fn record(fields: Vec<(String, PyScalar)>) -> PyResult<Self> {
        let width = fields.iter().map(|(_, field)| i64::from(field.0.scalar.width())).sum();
        let record = Record { fields: fields.into_iter().map(|(name, field)| (name, field.0)).collect() };
        Ok(Self(Element { record: Some(Arc::new(record)), ..Self::integer(width, false)?.0 }))
    }

    /// "integer", "fixed", "float" or "record".
    #[getter]
    fn kind(&self) -> &'static str {
        match self.0.scalar {
            _ if self.0.record.is_some() => "record",
            Scalar::Fixed(_) => "fixed",
            Scalar::Float(_) => "float",
            _ => "integer",
        }
    }

    #[getter]
    fn width(&self) -> u32 {
        self.0.scalar.width()
    }

    #[getter]
    fn signed(&self) -> bool {
        self.0.scalar.is_signed()
    }

    #[getter]
    fn storage_bytes(&self) -> usize {
        self.0.scalar.storage_bytes()
    }

    #[getter]
    fn fields(&self) -> Vec<(String, PyScalar)> {
        self.0
            .record
            .iter()
            .flat_map(|record| &record.fields)
            .map(|(name, field)| (name.clone(), Self(field.clone())))
            .collect()
    }

    /// Whether this type holds every value of `other` exactly.
    fn holds(&self, other: &Self) -> bool {
        bulk::holds_every_value(self.0.scalar, other.0.scalar)
    }

    fn __repr__(&self) -> String {
        self.0.scalar.to_string()
    }
}
