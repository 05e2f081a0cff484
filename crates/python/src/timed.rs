//! The timed simulator as a Python object.

use std::sync::Arc;

use alluvion_ir::{Executable, Module, Span};
use alluvion_timed::{Inquiry, Profile, Programs, Simulator};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::errors::{build_stage, compiler_stage};
use crate::kernel::{Program, detached};
use crate::module::PyIrModule;
use crate::rtl::PyHardware;

/// The fields of the classes in `alluvion.backend.profile`.
#[derive(IntoPyObject)]
struct KernelRow {
    name: String,
    function: String,
    parent: Option<String>,
    place: Option<Place>,
    runs: u64,
    start: u64,
    finish: u64,
    busy: u64,
    stalls: Vec<StallRow>,
    timeline: Vec<(u64, u64)>,
}

#[derive(IntoPyObject)]
struct StallRow {
    stream: usize,
    action: &'static str,
    cycles: u64,
    place: Option<Place>,
}

#[derive(IntoPyObject)]
struct StreamRow {
    name: String,
    depth: usize,
    width: usize,
    writer: Option<String>,
    reader: Option<String>,
    items: u64,
    peak: usize,
    place: Option<Place>,
}

#[derive(IntoPyObject)]
struct PortRow {
    name: String,
    action: &'static str,
    bursts: u64,
    bytes: u64,
    busy: u64,
}

pub type Place = (String, usize, String);
type ProfileRows = (u64, Vec<KernelRow>, Vec<StreamRow>, Vec<PortRow>);
/// The depths, the cycles and the bits.
type Sizing = (Vec<(String, usize)>, u64, u64);

pub fn place(span: &Span) -> Option<Place> {
    span.position().map(|(path, line, _)| (path.to_owned(), line, span.first_line().text().to_owned()))
}

#[pyclass(name = "Timed", module = "alluvion._native", frozen)]
pub struct PyTimed(pub Arc<Simulator>);

#[pymethods]
impl PyTimed {
    #[new]
    fn new(module: &PyIrModule, hardware: &PyHardware) -> PyResult<Self> {
        build_stage(|| Simulator::new(&module.0, &hardware.0)).map(|simulator| Self(Arc::new(simulator)))
    }

    #[getter]
    fn is_regular(&self) -> bool {
        self.0.is_regular()
    }

    /// Compiles the native code, unless that is done.
    fn link(&self, python: Python) -> PyResult<()> {
        if !self.0.is_linked() {
            let needs_tracing = detached(python, |environment| self.0.needs_tracing(environment))?;
            let Programs { original, traced } = build_stage(|| self.0.sources(needs_tracing))?;
            let link = |source: Option<Module>| {
                source.map(|source| crate::native::link(python, &source)).transpose()
            };
            self.0.link(Programs { original: link(original)?, traced: link(traced)? });
        }
        Ok(())
    }

    /// To run only after `link`.
    fn program(&self) -> Program {
        Program(self.0.clone())
    }

    /// The cycles at some depths or, with none, the curve of the best ones. `call` runs the program that it is given.
    fn inquire(
        &self,
        python: Python,
        depths: Option<Vec<(String, i64)>>,
        call: Option<Bound<PyAny>>,
    ) -> PyResult<Vec<Sizing>> {
        let depths = compiler_stage(|| depths.map(|depths| self.0.depths(&depths)).transpose())?;
        let inquiry = Arc::new(Inquiry::new(self.0.clone(), depths));
        match call {
            None if self.0.is_regular() => detached(python, |environment| inquiry.run(&mut [], environment))?,
            None => {
                return Err(PyTypeError::new_err("data decides this design's cycles, so pass it arguments"));
            }
            Some(call) => {
                if !self.0.is_regular() {
                    self.link(python)?;
                }
                call.call1((Program(inquiry.clone()),))?;
            }
        }
        Ok(inquiry.take_answer().into_iter().map(|each| (each.depths, each.cycles, each.bits)).collect())
    }

    fn cycles(&self, python: Python) -> PyResult<Option<u64>> {
        detached(python, |environment| self.0.cycles(environment))
    }

    fn profile(&self, python: Python) -> PyResult<Option<ProfileRows>> {
        Ok(detached(python, |environment| self.0.profile(environment))?.map(rows))
    }
}

fn rows(profile: Profile) -> ProfileRows {
    let name = |kernel: Option<usize>| kernel.map(|kernel| profile.kernels[kernel].name.clone());
    let kernels = profile.kernels.iter().map(|kernel| KernelRow {
        name: kernel.name.clone(),
        function: kernel.function.clone(),
        parent: name(kernel.parent),
        place: place(&kernel.span),
        runs: kernel.runs,
        start: kernel.start,
        finish: kernel.finish,
        busy: kernel.busy,
        stalls: Vec::from_iter(kernel.stalls.iter().map(|stall| StallRow {
            stream: stall.stream,
            action: if stall.writes { "put" } else { "get" },
            cycles: stall.cycles,
            place: place(&stall.span),
        })),
        timeline: kernel.timeline.clone(),
    });
    let streams = profile.streams.iter().map(|stream| StreamRow {
        name: stream.name.clone(),
        depth: stream.depth,
        width: stream.width,
        writer: name(stream.writer),
        reader: name(stream.reader),
        items: stream.items,
        peak: stream.peak,
        place: place(&stream.span),
    });
    let ports = profile.ports.iter().map(|port| PortRow {
        name: port.name.clone(),
        action: if port.writes { "write" } else { "read" },
        bursts: port.bursts,
        bytes: port.bytes,
        busy: port.busy,
    });
    (profile.cycles, kernels.collect(), streams.collect(), ports.collect())
}
