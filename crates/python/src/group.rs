//! A process group for a tool that Python starts.

use alluvion_child::Group;
use pyo3::prelude::*;

/// Its members are killed when this object goes, or this process does.
#[pyclass(name = "ProcessGroup", module = "alluvion._native", frozen)]
pub struct PyGroup(Group);

#[pymethods]
impl PyGroup {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Group::new()?))
    }

    #[getter]
    fn id(&self) -> i32 {
        self.0.id()
    }

    fn kill(&self) {
        self.0.kill();
    }
}
