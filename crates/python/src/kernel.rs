//! Calling a built program from Python, whichever back end runs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvion_ir::{Argument, Environment, Executable};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::arguments::{Held, Passage};
use crate::errors::fault_error;
use crate::numbers::helper;

/// Taking the GIL back can wait for another thread, so a run does it only this often.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Something that a `Kernel` can run.
#[pyclass(module = "alluvion._native", frozen)]
pub struct Program(pub Arc<dyn Executable>);

#[pyclass(module = "alluvion._native", frozen, subclass)]
pub struct Kernel {
    executable: Arc<dyn Executable>,
    parameters: Vec<Passage>,
    results: Vec<Passage>,
}

#[derive(Default)]
struct PythonEnvironment {
    last_check: Option<Instant>,
    error: Option<PyErr>,
}

impl Environment for PythonEnvironment {
    fn poll(&mut self) -> bool {
        if self.last_check.get_or_insert_with(Instant::now).elapsed() >= SIGNAL_INTERVAL {
            self.error = Python::attach(|python| python.check_signals()).err();
            self.last_check = None;
        }
        self.error.is_none()
    }

    fn print(&mut self, text: &str) -> bool {
        self.error = Python::attach(|python| {
            python.import("sys")?.getattr("stdout")?.call_method1("write", (text,)).map(drop)
        })
        .err();
        self.error.is_none()
    }

    fn warn(&mut self, text: &str) -> bool {
        self.error = Python::attach(|python| {
            let category = python.get_type::<pyo3::exceptions::PyRuntimeWarning>();
            python.import("warnings")?.call_method1("warn", (text, category)).map(drop)
        })
        .err();
        self.error.is_none()
    }
}

/// Does long work without the GIL, where Ctrl-C can stop it.
pub fn detached<T: Send>(
    python: Python,
    work: impl FnOnce(&mut dyn Environment) -> Result<T, alluvion_ir::Fault> + Send,
) -> PyResult<T> {
    let mut environment = PythonEnvironment::default();
    let outcome = python.detach(|| work(&mut environment));
    outcome.map_err(|fault| environment.error.take().unwrap_or_else(|| fault_error(fault)))
}

impl Kernel {
    fn wrong_call(&self, problem: String) -> PyErr {
        let parameters: Vec<_> = self
            .parameters
            .iter()
            .map(|passage| format!("{}: {}", passage.port.name, passage.port.array))
            .collect();
        PyTypeError::new_err(format!(
            "{}({}) {problem}",
            self.executable.signature().name,
            parameters.join(", ")
        ))
    }

    /// The arguments in the parameters' order.
    fn ordered<'python>(
        &self,
        arguments: &Bound<'python, PyTuple>,
        keywords: Option<&Bound<'python, PyDict>>,
    ) -> PyResult<Bound<'python, PyTuple>> {
        let given = arguments.len() + keywords.map_or(0, |keywords| keywords.len());
        if given > self.parameters.len() {
            return Err(
                self.wrong_call(format!("takes {} arguments, but {given} were given", self.parameters.len()))
            );
        }
        let remaining = &self.parameters[arguments.len()..];
        for keyword in keywords.iter().flat_map(|keywords| keywords.keys()).map(|keyword| keyword.to_string())
        {
            if remaining.iter().all(|passage| passage.port.name != keyword) {
                return Err(self.wrong_call(format!("has no other parameter `{keyword}`")));
            }
        }
        let named = remaining.iter().map(|passage| {
            let found = keywords.map(|keywords| keywords.get_item(&passage.port.name)).transpose()?.flatten();
            found.ok_or_else(|| self.wrong_call(format!("is missing the argument `{}`", passage.port.name)))
        });
        PyTuple::new(arguments.py(), arguments.iter().map(Ok).chain(named).collect::<PyResult<Vec<_>>>()?)
    }

    /// Compiled code takes it that nothing else changes an array, or sees it change.
    fn refuse_overlap(&self, held: &[Held]) -> PyResult<()> {
        for (position, written) in
            self.parameters.iter().enumerate().filter(|(_, passage)| passage.port.written)
        {
            let own = held[position].addresses();
            for (other, _) in
                held.iter().map(Held::addresses).enumerate().filter(|(other, range)| {
                    *other != position && range.start < own.end && own.start < range.end
                })
            {
                if let (Some(first), Some(second)) = (held[position].original(), held[other].original())
                    && helper!(first.py(), "shares_memory").call1((first, second))?.is_truthy()?
                {
                    let (name, other) = (&written.port.name, &self.parameters[other].port.name);
                    return Err(PyValueError::new_err(format!(
                        "the arguments `{name}` and `{other}` share memory, and the kernel writes `{name}`; pass a copy"
                    )));
                }
            }
        }
        Ok(())
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(python: Python, program: &Program) -> PyResult<Self> {
        let signature = program.0.signature();
        let passages =
            |ports: &[_]| ports.iter().map(|port| Passage::new(python, port)).collect::<PyResult<_>>();
        Ok(Self {
            executable: program.0.clone(),
            parameters: passages(&signature.parameters)?,
            results: passages(&signature.results)?,
        })
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'python>(
        &self,
        arguments: &Bound<'python, PyTuple>,
        keywords: Option<&Bound<'python, PyDict>>,
    ) -> PyResult<Bound<'python, PyAny>> {
        let python = arguments.py();
        if arguments.len() != self.parameters.len() || keywords.is_some() {
            return self.__call__(&self.ordered(arguments, keywords)?, None);
        }
        let mut held = SmallVec::<[Held; 8]>::new();
        for (passage, argument) in self.parameters.iter().zip(arguments.iter_borrowed()) {
            match passage.accept_as_it_is(&argument) {
                Some(direct) => held.push(direct),
                None => held.push(passage.accept(&argument)?),
            }
        }
        self.refuse_overlap(&held)?;
        for passage in &self.results {
            held.push(passage.room_for_result(python)?);
        }
        let passages = self.parameters.iter().chain(&self.results);
        let mut staged = Vec::new();
        for (position, passage) in
            passages.clone().enumerate().filter(|(_, passage)| passage.port.image.is_some())
        {
            let words = passage.stage(python, &held[position], position < self.parameters.len())?;
            staged.extend(words.map(|words| (position, passage, words)));
        }
        let mut slots = SmallVec::<[Argument; 8]>::new();
        for (held, passage) in held.iter_mut().zip(passages) {
            slots.push(held.argument(&passage.port));
        }
        for (position, _, words) in &mut staged {
            slots[*position] = words.argument(true);
        }
        let mut environment = PythonEnvironment::default();
        let mut run = || self.executable.run(&mut slots, &mut environment);
        let outcome = if self.executable.is_brief() { run() } else { python.detach(run) };
        drop(slots);
        for (position, passage, words) in staged.iter() {
            passage.unstage(words, &mut held[*position]);
        }
        self.parameters.iter().zip(&held).try_for_each(|(passage, held)| passage.write_back(held))?;
        if let Err(fault) = outcome {
            let error = environment.error.take().unwrap_or_else(|| fault_error(fault));
            if self.executable.has_state() {
                _ = error.add_note(python, "The call did not finish, so the module's state starts afresh.");
            }
            return Err(error);
        }
        let returned = &self.executable.signature().returned_parameters;
        let mut results = self.results.iter().zip(&held[self.parameters.len()..]).zip(returned).map(
            |((passage, result), parameter)| match parameter.map(|position| &held[position]) {
                Some(Held::Direct(argument)) if passage.would_give(argument.array()) => {
                    Ok(argument.array().clone().into_any())
                }
                _ => passage.result_like(python, result, &held[..self.parameters.len()]),
            },
        );
        match self.results.len() {
            0 | 1 => results.next().unwrap_or_else(|| Ok(python.None().into_bound(python))),
            _ => PyTuple::new(python, results.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any),
        }
    }

    /// Each parameter's name, dtype and shape, with `None` for a size left open.
    #[getter]
    fn parameters(&self, python: Python) -> Vec<(String, Py<PyAny>, Vec<Option<usize>>)> {
        self.parameters.iter().map(|passage| passage.summary(python)).collect()
    }
}
