//! Scalar types as Python holds them.

use std::sync::Arc;

use alluvion_ir::{BigInt, Element, Record, Scalar};
use alluvion_numeric::{FixedFormat, FloatFormat, Named, bulk};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::memory::{self, Array, Slots};
use crate::numbers::{from_raw, to_exact};

/// The element type behind each class of `alluvion.ir.types`.
#[pyclass(name = "Scalar", module = "alluvion._native", frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PyScalar(pub Element);

impl PyScalar {
    fn checked(scalar: Scalar) -> PyResult<Self> {
        scalar.validate().map(|scalar| Self(scalar.into())).map_err(PyValueError::new_err)
    }
}

/// A size in the type that stores it. `validate` knows the exact limits.
fn size<Size: TryFrom<i64>>(what: &str, size: i64) -> PyResult<Size> {
    Size::try_from(size).map_err(|_| PyValueError::new_err(format!("{what} cannot be {size}")))
}

fn option<Choice: Named>(what: &str, name: &str) -> PyResult<Choice> {
    Choice::from_name(name).ok_or_else(|| {
        let names: Vec<_> = Choice::VARIANTS.iter().map(|choice| format!("'{}'", choice.name())).collect();
        PyValueError::new_err(format!("`{what}` must be one of {}, not '{name}'", names.join(", ")))
    })
}

#[pymethods]
impl PyScalar {
    #[staticmethod]
    fn integer(width: i64, signed: bool) -> PyResult<Self> {
        Self::checked(Scalar::integer(size("a type's width", width)?, signed))
    }

    #[staticmethod]
    fn boolean() -> Self {
        Self(Element { truth: true, ..Scalar::BOOL.into() })
    }

    #[staticmethod]
    #[pyo3(signature = (width, fraction, signed, rounding = "floor", overflow = "wrap"))]
    fn fixed(width: i64, fraction: i64, signed: bool, rounding: &str, overflow: &str) -> PyResult<Self> {
        Self::checked(Scalar::Fixed(FixedFormat {
            width: size("a type's width", width)?,
            fraction: size("a type's fraction bits", fraction)?,
            signed,
            rounding: option("rounding", rounding)?,
            overflow: option("overflow", overflow)?,
        }))
    }

    #[staticmethod]
    #[pyo3(signature = (exponent_bits, mantissa_bits, bias = None, specials = "ieee", rounding = "nearest_even", saturate = false, flush_subnormals = false))]
    fn floating(
        exponent_bits: i64,
        mantissa_bits: i64,
        bias: Option<i64>,
        specials: &str,
        rounding: &str,
        saturate: bool,
        flush_subnormals: bool,
    ) -> PyResult<Self> {
        let bias = bias.map(|bias| size("a float's bias", bias)).transpose()?;
        let usual = FloatFormat::checked(exponent_bits, mantissa_bits, option("specials", specials)?)
            .map_err(PyValueError::new_err)?;
        let (bias, rounding) = (bias.unwrap_or(usual.bias), option("rounding", rounding)?);
        Self::checked(Scalar::Float(FloatFormat { bias, rounding, saturate, flush_subnormals, ..usual }))
    }

    /// The float format that NumPy or ml_dtypes knows by this name.
    #[staticmethod]
    fn named(name: &str) -> Option<Self> {
        FloatFormat::NAMED
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, format)| Self(Scalar::Float(*format).into()))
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

    /// The keyword arguments that make this type.
    fn options<'python>(&self, python: Python<'python>) -> PyResult<Bound<'python, PyDict>> {
        let options = PyDict::new(python);
        if let Scalar::Fixed(format) = self.0.scalar {
            options.set_item("bits", format.width)?;
            options.set_item("fracs", format.fraction)?;
            options.set_item("rounding", format.rounding.name())?;
            options.set_item("overflow", format.overflow.name())?;
        } else if let Scalar::Float(format) = self.0.scalar {
            options.set_item("exponent_bits", format.exponent_bits)?;
            options.set_item("mantissa_bits", format.mantissa_bits)?;
            options.set_item("bias", format.bias)?;
            options.set_item("specials", format.specials.name())?;
            options.set_item("rounding", format.rounding.name())?;
            options.set_item("saturate", format.saturate)?;
            options.set_item("flush_subnormals", format.flush_subnormals)?;
        }
        Ok(options)
    }

    /// The raw values of the least and the greatest finite number.
    fn extremes(&self) -> (BigInt, BigInt) {
        match self.0.scalar {
            Scalar::Float(format) => {
                ((format.sign_bit() | format.max_finite_bits()).into(), format.max_finite_bits().into())
            }
            other => (other.min_raw(), other.max_raw()),
        }
    }

    /// The number that a raw value stands for.
    fn number<'python>(&self, python: Python<'python>, raw: BigInt) -> PyResult<Bound<'python, PyAny>> {
        from_raw(python, &self.0.scalar.wrap(raw), &self.0)
    }

    /// The raw value of any Python number, as a cast in a kernel would give it.
    fn cast_number(&self, number: &Bound<PyAny>) -> PyResult<BigInt> {
        let (target, exact) = (self.0.scalar, to_exact(number, self.0.scalar)?);
        let from_float = target.is_integer() && number.extract::<BigInt>().is_err();
        Ok(if from_float { target.saturate(&exact) } else { target.encode(&exact) })
    }

    /// Casts a plain array of `source`'s slots to a new array of this type's, which `dtype` labels.
    fn cast_array<'python>(
        &self,
        source: &Self,
        array: Array<'python>,
        dtype: &Bound<'python, PyArrayDescr>,
    ) -> PyResult<Array<'python>> {
        let suits = |dtype: &Bound<PyArrayDescr>, scalar: &Self| {
            dtype.itemsize() == scalar.storage_bytes() && !dtype.has_object()
        };
        if !(memory::is_plain(&array) && suits(&array.dtype(), source) && suits(dtype, self)) {
            return Err(PyValueError::new_err("the arrays do not hold these types' slots"));
        }
        let mut output = Slots::of(memory::empty(array.shape(), dtype)?);
        bulk::cast(source.0.scalar, Slots::of(array).bytes(), self.0.scalar, output.bytes_mut());
        Ok(output.array().clone())
    }

    /// How `pickle` and `copy` make it again.
    fn __reduce__<'python>(&self, python: Python<'python>) -> PyResult<Bound<'python, PyTuple>> {
        let (mut options, signed) = (self.options(python)?.values().to_tuple(), self.signed());
        let maker = match self.0.scalar {
            _ if self.0.record.is_some() => {
                options = (self.fields(),).into_pyobject(python)?;
                "record"
            }
            _ if self.0.truth => "boolean",
            Scalar::Float(_) => "floating",
            Scalar::Fixed(FixedFormat { width, fraction, rounding, overflow, .. }) => {
                options =
                    (width, fraction, signed, rounding.name(), overflow.name()).into_pyobject(python)?;
                "fixed"
            }
            _ => {
                options = (self.width(), signed).into_pyobject(python)?;
                "integer"
            }
        };
        (python.get_type::<Self>().getattr(maker)?, options).into_pyobject(python)
    }

    fn __repr__(&self) -> String {
        self.0.scalar.to_string()
    }
}
