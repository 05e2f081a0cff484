//! The timed simulator as a Python object.

use std::sync::Arc;

use alluvion_ir::Span;
use alluvion_timed::Simulator;
use pyo3::prelude::*;

use crate::errors::compiler_stage;
use crate::kernel::Program;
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

pub type Place = (String, usize, String);

pub fn place(span: &Span) -> Option<Place> {
    span.position().map(|(path, line, _)| (path.to_owned(), line, span.first_line().text().to_owned()))
}

#[pyclass(name = "Timed", module = "alluvion._native", frozen)]
pub struct PyTimed(pub Arc<Simulator>);

#[pymethods]
impl PyTimed {
    #[new]
    fn new(python: Python, module: &PyIrModule, hardware: &PyHardware) -> PyResult<Self> {
        let planned = compiler_stage(|| Simulator::new(&module.0, &hardware.0))?;
        planned.link(|module| crate::native::link(python, module)).map(|simulator| Self(Arc::new(simulator)))
    }

    fn program(&self) -> Program {
        Program(self.0.clone())
    }

    fn cycles(&self) -> Option<u64> {
        self.0.cycles()
    }

    fn profile(&self) -> Option<(u64, Vec<KernelRow>, Vec<StreamRow>)> {
        let profile = self.0.profile()?;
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
        Some((profile.cycles, kernels.collect(), streams.collect()))
    }
}
