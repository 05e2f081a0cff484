//! Single numbers and dtypes, between Python and raw values.

use alluvion_ir::{BigInt, Element, Scalar};
use alluvion_numeric::{Exact, Rounding, bulk};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt};

use crate::types::PyScalar;

/// A name in `alluvion._arrays`, looked up once.
macro_rules! helper {
    ($python:expr, $name:literal) => {{
        static HELPER: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        HELPER.import($python, "alluvion._arrays", $name)?
    }};
}
pub(crate) use helper;

/// The type whose slots a dtype's elements are, if there is one.
pub fn scalar_of(dtype: &Bound<PyAny>) -> PyResult<Option<Scalar>> {
    let scalar: Option<PyScalar> = helper!(dtype.py(), "scalar_of").call1((dtype,))?.extract()?;
    Ok(scalar.map(|scalar| scalar.0.scalar))
}

/// The raw value of a Python or NumPy number, or `None` if the type cannot hold it.
pub fn to_raw(object: &Bound<PyAny>, element: &Element) -> PyResult<Option<BigInt>> {
    let scalar = element.scalar;
    if let Some(record) = &element.record {
        if object.len()? != record.fields.len() {
            return Err(pyo3::exceptions::PyTypeError::new_err("the struct has other fields"));
        }
        let mut packed = BigInt::ZERO;
        for (position, (name, field, offset)) in record.layout().enumerate() {
            let item = if object.is_instance_of::<pyo3::types::PyTuple>() {
                object.get_item(position)?
            } else {
                object.get_item(name)?
            };
            let Some(raw) = to_raw(&item, field)? else { return Ok(None) };
            packed |= Scalar::unsigned(field.scalar.width()).wrap(raw) << offset;
        }
        return Ok(Some(packed));
    }
    // A Python integer may also be written as the bit pattern of a signed type.
    if scalar.is_integer() && object.is_instance_of::<PyInt>() {
        let integer: BigInt = object.extract()?;
        if Scalar::unsigned(scalar.width()).holds_raw(&integer) {
            return Ok(Some(scalar.wrap(integer)));
        }
    }
    Ok(bulk::admit(scalar, &to_exact(object, scalar)?))
}

/// A Python or NumPy number, or something that rounds to `target` as it does.
pub fn to_exact(object: &Bound<PyAny>, target: Scalar) -> PyResult<Exact> {
    if !object.is_instance_of::<PyFloat>() {
        if let Ok(integer) = object.extract::<BigInt>() {
            return Ok(Exact::scaled(&integer, 0));
        }
        // A `Fraction` or a long double may have more digits, or more range, than a float64.
        let ratio =
            object.call_method0("as_integer_ratio").and_then(|ratio| ratio.extract::<(BigInt, BigInt)>());
        if let Some((numerator, denominator)) = ratio.ok().filter(|ratio| ratio.0 != BigInt::ZERO) {
            let precision = target.width() + target.fraction().unsigned_abs() + numerator.bits() as u32;
            return Ok(Exact::scaled(&numerator, 0).divide(&Exact::scaled(&denominator, 0), precision));
        }
    }
    Ok(Scalar::FLOAT64.decode(&object.extract::<f64>()?.to_bits().into()))
}

/// A Python integer, a float, a `Fraction` where the format is wider than Python's, or for a struct
/// a dictionary of its fields.
pub fn from_raw<'python>(
    python: Python<'python>,
    raw: &BigInt,
    element: &Element,
) -> PyResult<Bound<'python, PyAny>> {
    if let Some(record) = &element.record {
        let fields = PyDict::new(python);
        for (name, field, offset) in record.layout() {
            fields.set_item(name, from_raw(python, &field.scalar.wrap(raw >> offset), field)?)?;
        }
        Ok(fields.into_any())
    } else if element.scalar.is_integer() {
        Ok(raw.into_pyobject(python)?.into_any())
    } else if !bulk::holds_every_value(Scalar::FLOAT64, element.scalar)
        && let value @ Exact::Finite { exponent, .. } = &element.scalar.decode(raw)
        && !value.is_zero()
    {
        helper!(python, "exact_number").call1((value.round_at(*exponent, Rounding::Floor), exponent))
    } else {
        Ok(PyFloat::new(python, element.scalar.to_f64(raw)).into_any())
    }
}
