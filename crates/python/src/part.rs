//! FPGAs, by name.

use std::collections::HashMap;
use std::sync::Arc;

use alluvion_rtl::part::{FAMILIES, Part};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(name = "Part", module = "alluvion._native", frozen)]
pub struct PyPart(pub Arc<Part>);

#[pymethods]
impl PyPart {
    /// `file` is the text of a family's file, in place of those that are built in.
    #[new]
    #[pyo3(signature = (name, file = None))]
    fn new(name: &str, file: Option<&str>) -> PyResult<Self> {
        let part = match file {
            None => Part::named(name),
            Some(file) => {
                Part::in_family(name, file).and_then(|part| part.ok_or(format!("no part {name:?}")))
            }
        };
        part.map(|part| Self(Arc::new(part))).map_err(PyValueError::new_err)
    }

    /// Each family's name, and the text of its file.
    #[staticmethod]
    fn families() -> HashMap<&'static str, &'static str> {
        FAMILIES.into()
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn family(&self) -> &str {
        &self.0.family
    }

    #[getter]
    fn chip(&self) -> Option<&str> {
        self.0.chip.as_ref().map(|chip| chip.name.as_str())
    }

    #[getter]
    fn grade(&self) -> Option<&str> {
        self.0.chip.as_ref().map(|chip| chip.grade.as_str())
    }

    #[getter]
    fn capacity(&self) -> Option<HashMap<&'static str, u64>> {
        self.0.chip.as_ref().map(|chip| chip.capacity.named().into())
    }

    fn __repr__(&self) -> String {
        format!("Part({:?})", self.0.name)
    }
}
