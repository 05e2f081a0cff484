//! A pipe's items as Python's numbers and NumPy's arrays.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};

use alluvion_ir::{Argument, ArrayType, DYNAMIC, HostPipe, Port};
use alluvion_runtime::{Direction, Pipe};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PySlice};

use super::launch::Launch;
use super::{blocking, duration, our_error, runtime_error};
use crate::arguments::{Held, Passage};
use crate::memory;

#[pyclass(name = "Pipe", module = "alluvion._native", frozen)]
pub struct PyPipe {
    /// Kept after closing, because a mapped array may still point into it.
    end: Mutex<Pipe>,
    closed: AtomicBool,
    launch: OnceLock<Py<Launch>>,
    one: Passage,
    many: Passage,
    #[pyo3(get)]
    depth: usize,
    #[pyo3(get)]
    to_device: bool,
}

/// Tells the caller of a transfer that was cut short how far it got.
fn with_progress(python: Python, error: PyErr, moved: usize, items: Option<Bound<PyAny>>) -> PyErr {
    _ = error.value(python).setattr("moved", moved);
    _ = items.map(|items| error.value(python).setattr("items", items));
    error
}

impl PyPipe {
    pub fn new(python: Python, declared: &HostPipe, end: Pipe) -> PyResult<Self> {
        let port = Port { written: !declared.to_device, ..declared.port.clone() };
        let array = ArrayType::new(port.array.element, [&[DYNAMIC], &port.array.shape[..]].concat());
        let (one, many) = (Passage::new(python, &port)?, Passage::new(python, &Port { array, ..port })?);
        Ok(Self {
            depth: end.depth(),
            end: end.into(),
            closed: false.into(),
            launch: OnceLock::new(),
            one,
            many,
            to_device: declared.to_device,
        })
    }

    pub fn dynamic(python: Python, declared: &HostPipe, depth: usize) -> PyResult<Self> {
        if !(1..=declared.depth).contains(&depth) {
            return Err(PyValueError::new_err(format!(
                "`{}` holds from 1 to {} items, not {depth}",
                declared.port.name, declared.depth
            )));
        }
        let direction = if declared.to_device { Direction::ToDevice } else { Direction::ToHost };
        let end = Pipe::new(direction, declared.port.array.bytes(), depth).map_err(runtime_error)?;
        Self::new(python, declared, end.named(&declared.port.name))
    }

    /// The pipe, to be bound as a launch's argument.
    pub fn claim(&self, declared: &HostPipe) -> PyResult<MutexGuard<'_, Pipe>> {
        let (own, wanted) = (&self.one.port, &declared.port);
        if own.array != wanted.array || own.record != wanted.record {
            return Err(PyValueError::new_err(format!(
                "`{}` carries {}, but was given a pipe of {}",
                wanted.name, wanted.array, own.array
            )));
        }
        self.try_end()?
            .ok_or_else(|| PyValueError::new_err(format!("the pipe given for `{}` is in use", wanted.name)))
    }

    #[inline]
    fn try_end(&self) -> PyResult<Option<MutexGuard<'_, Pipe>>> {
        if self.closed.load(Relaxed) {
            return Err(our_error(
                "PipeError",
                format!("the pipe `{}` is closed, because its run has ended", self.name()),
            ));
        }
        if let Some(launch) = self.launch.get() {
            launch.get().refuse_if_inherited()?;
        }
        Ok(match self.end.try_lock() {
            Ok(end) => Some(end),
            Err(TryLockError::Poisoned(end)) => Some(end.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        })
    }

    /// Waits for another thread's call on this pipe to end, and takes that time from `timeout`.
    #[inline]
    fn end(&self, python: Python, timeout: &mut Option<Duration>) -> PyResult<MutexGuard<'_, Pipe>> {
        loop {
            if let Some(end) = self.try_end()? {
                return Ok(end);
            }
            if *timeout == Some(Duration::ZERO) {
                let error =
                    PyTimeoutError::new_err(format!("another thread is still using `{}`", self.name()));
                return Err(with_progress(python, error, 0, None));
            }
            let started = Instant::now();
            python.detach(|| std::thread::sleep(Duration::from_micros(500)));
            python.check_signals()?;
            *timeout = timeout.map(|left| left.saturating_sub(started.elapsed()));
        }
    }

    #[inline]
    fn check_direction(&self, writes: bool) -> PyResult<()> {
        let (way, action) = match (writes, self.to_device) {
            (true, false) => ("comes from", "read"),
            (false, true) => ("goes to", "write"),
            _ => return Ok(()),
        };
        Err(our_error(
            "PipeError",
            format!("`{}` {way} the device, so the host can only {action} it", self.name()),
        ))
    }

    #[inline]
    fn outgoing<'python>(&self, items: &Bound<'python, PyAny>) -> PyResult<(Held<'python>, &Port)> {
        self.check_direction(true)?;
        let rank = if items.is_instance_of::<PyInt>()
            || items.is_instance_of::<PyFloat>()
            || items.is_instance_of::<PyDict>()
        {
            0
        } else if let Ok(array) = items.cast::<PyUntypedArray>() {
            array.ndim()
        } else {
            items.py().import("numpy")?.call_method1("ndim", (items,))?.extract()?
        };
        let passage = if rank > self.one.port.array.shape.len() { &self.many } else { &self.one };
        Ok((passage.accept(items)?, &passage.port))
    }

    /// Lets `fill` read into room for one item, or for `count`. It gives how many it read, and any error.
    #[inline]
    fn incoming<'python>(
        &self,
        python: Python<'python>,
        count: Option<usize>,
        fill: impl FnOnce(&mut [u8]) -> PyResult<(usize, Option<PyErr>)>,
    ) -> PyResult<Bound<'python, PyAny>> {
        self.check_direction(false)?;
        let resized = count.map(|count| self.many.with_rows(python, count));
        let passage = resized.as_ref().unwrap_or(&self.one);
        let mut held = passage.room_for_result(python)?;
        let Argument::Write(bytes) = held.argument(&passage.port) else {
            unreachable!("the port is written")
        };
        let (moved, error) = fill(bytes)?;
        let items = match count {
            None if moved == 0 => python.None().into_bound(python),
            Some(count) if moved < count => {
                bytes[moved * self.one.port.array.bytes()..].fill(0);
                passage.result(python, &held)?.get_item(PySlice::new(python, 0, moved as isize, 1))?
            }
            _ => passage.result(python, &held)?,
        };
        match error {
            Some(error) => Err(with_progress(python, error, moved, Some(items))),
            None => Ok(items),
        }
    }
}

fn count_of(count: Option<isize>) -> PyResult<Option<usize>> {
    let refuse = |_| PyValueError::new_err("a number of items cannot be negative");
    count.map(|count| usize::try_from(count).map_err(refuse)).transpose()
}

#[pymethods]
impl PyPipe {
    #[getter]
    fn name(&self) -> &str {
        &self.one.port.name
    }

    /// The dtype of the arrays that `read` gives.
    #[getter]
    fn dtype(&self, python: Python) -> Py<PyAny> {
        self.one.summary(python).1
    }

    /// Writes one item or an array of them, waiting for room.
    #[pyo3(signature = (items, timeout = None))]
    fn write(&self, items: &Bound<PyAny>, timeout: Option<f64>) -> PyResult<()> {
        let (python, mut timeout, (mut held, port)) = (items.py(), duration(timeout)?, self.outgoing(items)?);
        let (argument, end) = (held.argument(port), &mut *self.end(python, &mut timeout)?);
        let bytes = argument.bytes();
        let moved = end.try_write(bytes).map_err(runtime_error)?;
        if moved * end.item_bytes() == bytes.len() {
            return Ok(());
        }
        blocking(python, timeout, |patience| end.write_from(bytes, moved, patience))
            .map_err(|(error, moved)| with_progress(python, error, moved, None))
    }

    /// Writes what fits now, and gives the number of items.
    fn try_write(&self, items: &Bound<PyAny>) -> PyResult<usize> {
        let (mut held, port) = self.outgoing(items)?;
        self.try_end()?
            .map_or(Ok(0), |mut end| end.try_write(held.argument(port).bytes()).map_err(runtime_error))
    }

    /// Waits for one item, or for an array of `count`.
    #[pyo3(signature = (count = None, timeout = None))]
    fn read<'python>(
        &self,
        python: Python<'python>,
        count: Option<isize>,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'python, PyAny>> {
        let (count, mut timeout) = (count_of(count)?, duration(timeout)?);
        self.incoming(python, count, |bytes| {
            let (end, wanted) = (&mut *self.end(python, &mut timeout)?, count.unwrap_or(1));
            let moved = end.try_read(bytes).map_err(runtime_error)?;
            let outcome = if moved == wanted {
                Ok(())
            } else {
                blocking(python, timeout, |patience| end.read_from(bytes, moved, patience))
            };
            Ok(outcome.map_or_else(|(error, moved)| (moved, Some(error)), |()| (wanted, None)))
        })
    }

    /// One item or `None`; with `count`, an array of at most that many that have arrived.
    #[pyo3(signature = (count = None))]
    fn try_read<'python>(
        &self,
        python: Python<'python>,
        count: Option<isize>,
    ) -> PyResult<Bound<'python, PyAny>> {
        self.incoming(python, count_of(count)?.map(|count| count.min(self.depth)), |bytes| {
            Ok((self.try_end()?.map_or(Ok(0), |mut end| end.try_read(bytes)).map_err(runtime_error)?, None))
        })
    }

    /// Waits for an item or for room, and gives the pipe's own memory for at most `count` items.
    #[pyo3(signature = (count = None, timeout = None))]
    fn map<'python>(
        this: &Bound<'python, Self>,
        count: Option<isize>,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'python, PyAny>> {
        let (python, pipe, mut timeout) = (this.py(), this.get(), duration(timeout)?);
        let (count, end) = (count_of(count)?.unwrap_or(usize::MAX), &mut *pipe.end(python, &mut timeout)?);
        if count == 0 {
            return Err(PyValueError::new_err("a mapping needs at least one item"));
        }
        blocking(python, timeout, |patience| end.wait(patience)).map_err(|(error, _)| error)?;
        let item_bytes = end.item_bytes();
        let bytes = memory::borrowed(end.map(count).map_err(runtime_error)?, this.as_any());
        let (items, item) = (bytes.len()? / item_bytes, &pipe.one.port.array);
        let array = match pipe.one.slots_dtype() {
            Some(dtype) => bytes
                .call_method1("view", (dtype,))?
                .call_method1("reshape", ([&[items], &item.shape[..]].concat(),))?,
            None => bytes.call_method1("reshape", (items, item_bytes))?,
        };
        array.call_method1("setflags", (pipe.to_device,))?;
        Ok(array)
    }

    /// Sends or consumes the first `count` items of a mapping, by default all, and gives back the rest.
    #[pyo3(signature = (mapping, count = None))]
    fn unmap(&self, mapping: &Bound<PyUntypedArray>, count: Option<isize>) -> PyResult<()> {
        let (mut end, length) =
            (self.end(mapping.py(), &mut None)?, mapping.shape().first().copied().unwrap_or(0));
        let bytes = count_of(count)?.unwrap_or(length).saturating_mul(end.item_bytes());
        end.finish_mapping(std::ptr::without_provenance(memory::addresses(mapping).start), bytes)
            .map_err(runtime_error)?;
        mapping.call_method1("setflags", (false,)).map(drop)
    }

    /// A design that nobody closes runs for as long as its run or one of its pipes is in use.
    fn keep_running(&self, launch: Py<Launch>) {
        _ = self.launch.set(launch);
    }

    fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    fn __repr__(&self) -> String {
        let way = if self.to_device { "to" } else { "from" };
        format!("<pipe `{}` of {} {way} the device, {} deep>", self.name(), self.one.port.array, self.depth)
    }
}
