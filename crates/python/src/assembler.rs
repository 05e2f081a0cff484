//! The assembler behind `alluvion.ir.builder`. A value crosses as a [`Handle`].

use std::sync::Arc;

use alluvion_frontend::{Assembler, Term};
use alluvion_ir::{ArrayType, BigInt, Diagnostic, Source, Span, Type, Value};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::contained;
use crate::module::PyIrModule;
use crate::types::PyScalar;

#[pyclass(module = "alluvion._native", frozen, from_py_object)]
#[derive(Clone, Copy)]
pub struct Handle(Value);

#[derive(FromPyObject)]
enum Operand {
    Value(Handle),
    Integer(BigInt),
    Float(f64),
}

impl From<Operand> for Term {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Value(handle) => Self::Scalar(handle.0),
            Operand::Integer(integer) => Self::Integer(integer),
            Operand::Float(float) => Self::Float(float),
        }
    }
}

fn terms(operands: Vec<Operand>) -> Vec<Term> {
    operands.into_iter().map(Term::from).collect()
}

fn handle(build: impl FnOnce() -> Result<Value, Diagnostic>) -> PyResult<Handle> {
    contained(build).map(Handle)
}

fn array_type(element: PyScalar, shape: Vec<usize>) -> PyResult<ArrayType> {
    let array = ArrayType::new(element.0.scalar, shape);
    array.validate().map(|()| array).map_err(PyValueError::new_err)
}

#[pyclass(name = "Assembler", module = "alluvion._native")]
#[derive(Default)]
pub struct PyAssembler(Assembler);

#[pymethods]
impl PyAssembler {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Attributes what follows to one line of the user's source.
    fn locate(&mut self, path: String, line: usize, text: String) {
        let range = text.len() - text.trim_start().len()..text.trim_end().len();
        self.0.locate(Span::new(&Arc::new(Source { path, first_line: line, text }), range));
    }

    fn scalar(&self, value: Handle) -> PyScalar {
        PyScalar(self.0.type_of(value.0).element().into())
    }

    fn shape(&self, value: Handle) -> Vec<usize> {
        self.0.type_of(value.0).shape().to_vec()
    }

    fn parameter(&mut self, element: PyScalar, shape: Vec<usize>, name: &str) -> PyResult<Handle> {
        let array = array_type(element, shape)?;
        let value_type = if array.shape.is_empty() { Type::Scalar(array.element) } else { array.into() };
        Ok(Handle(self.0.parameter(value_type, name)))
    }

    fn allocate(&mut self, element: PyScalar, shape: Vec<usize>, name: Option<&str>) -> PyResult<Handle> {
        Ok(Handle(self.0.allocate(array_type(element, shape)?, name)))
    }

    fn cast(&mut self, operand: Operand, target: PyScalar) -> PyResult<Handle> {
        handle(|| self.0.cast(&operand.into(), target.0.scalar))
    }

    fn bitcast(&mut self, operand: Operand, target: PyScalar) -> PyResult<Handle> {
        handle(|| self.0.bitcast(&operand.into(), target.0.scalar))
    }

    fn apply(&mut self, name: &str, operands: Vec<Operand>) -> PyResult<Handle> {
        handle(|| self.0.apply(name, &terms(operands)))
    }

    fn load(&mut self, array: Handle, indices: Vec<Operand>) -> PyResult<Handle> {
        handle(|| self.0.load(array.0, &terms(indices)))
    }

    fn store(&mut self, stored: Operand, array: Handle, indices: Vec<Operand>) -> PyResult<()> {
        contained(|| self.0.store(&stored.into(), array.0, &terms(indices)))
    }

    fn enter_loop(&mut self, lower: Operand, upper: Operand, step: i64, name: &str) -> PyResult<Handle> {
        handle(|| self.0.enter_loop(&lower.into(), &upper.into(), step, name))
    }

    fn enter_if(&mut self, condition: Operand) -> PyResult<()> {
        contained(|| self.0.enter_if(&condition.into()))
    }

    fn keep(&mut self, operand: Operand) -> PyResult<Handle> {
        handle(|| self.0.keep(&operand.into()))
    }

    fn leave(&mut self) {
        self.0.leave();
    }

    fn finish(&self, name: &str, results: Vec<Handle>) -> PyResult<PyIrModule> {
        let results: Vec<_> = results.iter().map(|result| result.0).collect();
        contained(|| self.0.finish(name, &results)).map(PyIrModule)
    }
}
