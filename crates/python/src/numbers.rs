//! Single numbers and dtypes, between Python and raw values.

use alluvion_ir::{BigInt, Element, Scalar};
use alluvion_numeric::{Exact, bulk};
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
    if !object.is_instance_of::<PyFloat>()
        && let Ok(integer) = object.extract::<BigInt>()
    {
        // A Python integer may also be written as the bit pattern of a signed type.
        let is_pattern = scalar.is_integer()
            && object.is_instance_of::<PyInt>()
            && Scalar::unsigned(scalar.width()).holds_raw(&integer);
        return Ok(if is_pattern {
            Some(scalar.wrap(integer))
        } else {
            bulk::admit(scalar, &Exact::scaled(&integer, 0))
        });
    }
    let float: f64 = object.extract()?;
    // A `Fraction` or a long double may have more digits than a float64.
    if float.is_finite()
        && float != 0.0
        && !object.is_instance_of::<PyFloat>()
        && let Some(ratio) = object.getattr_opt("as_integer_ratio")?
    {
        let (numerator, denominator): (BigInt, BigInt) = ratio.call0()?.extract()?;
        return Ok(bulk::admit(
            scalar,
            &Exact::scaled(&numerator, 0).divide(&Exact::scaled(&denominator, 0), scalar.width() + 2),
        ));
    }
    Ok(bulk::admit(scalar, &Scalar::FLOAT64.decode(&float.to_bits().into())))
}

/// A Python integer, a float, or for a struct a dictionary of its fields.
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
    } else {
        Ok(PyFloat::new(python, element.scalar.to_f64(raw)).into_any())
    }
}
