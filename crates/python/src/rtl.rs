//! Scheduled hardware as a Python object.

use std::collections::HashMap;
use std::sync::Arc;

use alluvion_rtl::advice::{Advisor, LoopAdvice};
use alluvion_rtl::bus::Choice;
use alluvion_rtl::part::Part;
use alluvion_rtl::{Design, Options, Resources, axi};
use pyo3::prelude::*;

use crate::axi::AxiFields;
use crate::errors::{build_stage, compiler_stage};
use crate::module::PyIrModule;
use crate::part::PyPart;

/// The fields of an `alluvion.backend.hardware.Loop`.
#[derive(IntoPyObject)]
struct LoopRow {
    function: String,
    name: String,
    line: Option<usize>,
    interval: usize,
    depth: usize,
    trips: Option<u64>,
    limit: Option<String>,
    explanation: Option<String>,
    remedies: Vec<String>,
    axes: Vec<String>,
    advice: Option<String>,
}

/// The fields of an `alluvion.backend.resources.Resources`.
type Amounts = HashMap<&'static str, u64>;

fn amounts(resources: Resources) -> Amounts {
    Resources::NAMES.into_iter().zip(resources.amounts()).collect()
}

#[derive(IntoPyObject)]
struct EstimateFields {
    total: Amounts,
    streams: Amounts,
    /// By the function's name: its number of instances, and what they take together.
    kernels: Vec<(String, u64, Amounts)>,
    /// The logic before it is priced, and the lookup tables beside it.
    pieces: HashMap<&'static str, f64>,
    other_tables: u64,
}

#[derive(IntoPyObject)]
struct PathFields {
    megahertz: f64,
    /// How much of each element of delay it has.
    amounts: HashMap<&'static str, f32>,
}

/// The fields of an `alluvion.backend.axi.Register`.
#[derive(IntoPyObject)]
struct RegisterRow {
    name: String,
    role: &'static str,
    offset: u32,
    width: u32,
}

/// The fields of an `alluvion.backend.axi.Access`.
#[derive(IntoPyObject)]
struct AccessRow {
    array: String,
    port: String,
    way: &'static str,
    line: Option<usize>,
    reason: String,
}

#[derive(IntoPyObject)]
struct WrapperFields {
    modules: Vec<(String, String)>,
    registers: Vec<RegisterRow>,
    bus_width: Option<u32>,
    accesses: Vec<AccessRow>,
    resources: Amounts,
}

/// An `alluvion.backend.hardware.Options`.
#[derive(FromPyObject)]
pub struct OptionFields<'python> {
    part: Option<PyRef<'python, PyPart>>,
    frequency: f64,
    latencies: Vec<(String, usize)>,
    stallable: bool,
    is_static: bool,
    axi: Option<AxiFields>,
}

impl TryFrom<OptionFields<'_>> for Options {
    type Error = PyErr;

    fn try_from(fields: OptionFields) -> PyResult<Self> {
        let OptionFields { part, frequency: megahertz, latencies, stallable, is_static, axi } = fields;
        let (part, axi) =
            (part.map_or_else(Part::usual, |part| part.0.clone()), axi.map(TryInto::try_into).transpose()?);
        Ok(Self { part, megahertz, latencies, stallable, is_static, axi })
    }
}

#[pyclass(name = "Hardware", module = "alluvion._native", frozen)]
pub struct PyHardware(pub Arc<Design>);

#[pymethods]
impl PyHardware {
    #[new]
    fn new(module: &PyIrModule, options: OptionFields) -> PyResult<Self> {
        let options = options.try_into()?;
        build_stage(|| Design::new(&module.0, &options)).map(|design| Self(Arc::new(design)))
    }

    #[getter]
    fn part(&self) -> PyPart {
        PyPart(self.0.options.part.clone())
    }

    /// Each module's name and text, the top one first.
    fn modules(&self) -> PyResult<Vec<(String, String)>> {
        build_stage(|| Ok(self.0.verilog()?.0))
    }

    /// The IR that the hardware was made from.
    fn program(&self) -> PyIrModule {
        PyIrModule(self.0.program.clone())
    }

    /// The scheduled circuits, stage by stage.
    fn circuit_text(&self) -> String {
        self.0.circuit_text()
    }

    /// The pipelines. `source` is the module as the user scheduled it.
    fn loops(&self, source: &PyIrModule) -> PyResult<Vec<LoopRow>> {
        let row = |function: &String, found: LoopAdvice| {
            let step = self.0.steps(function).nth(found.steps.start).filter(|_| found.is_pipelined)?;
            let (pipeline, limit) = (step.pipeline.as_ref()?, found.limit.as_ref());
            Some(LoopRow {
                function: function.clone(),
                name: pipeline.name(),
                line: step.span.position().map(|(_, line, _)| line),
                interval: pipeline.interval,
                depth: step.depth,
                trips: pipeline.trips,
                limit: limit.map(|limit| limit.message().to_owned()),
                explanation: limit.map(ToString::to_string),
                remedies: pipeline.remedies.clone(),
                advice: limit.and_then(|limit| limit.advice().map(str::to_owned)),
                axes: found.axes,
            })
        };
        compiler_stage(|| {
            let advisor = Advisor::new(&self.0, &source.0);
            let own = |function| {
                advisor
                    .loops(String::as_str(function))
                    .into_iter()
                    .filter_map(move |found| row(function, found))
            };
            Ok(self.0.written_functions().flat_map(own).collect())
        })
    }

    fn loop_report(&self, source: &PyIrModule) -> PyResult<String> {
        compiler_stage(|| Ok(alluvion_report::loop_report(&self.0, &source.0)))
    }

    fn resources(&self) -> PyResult<EstimateFields> {
        let estimate = compiler_stage(|| Ok(self.0.resources()))?;
        let kernels =
            estimate.kernels.iter().map(|(name, (count, own))| (name.clone(), *count, amounts(*own)));
        Ok(EstimateFields {
            total: amounts(estimate.total()),
            streams: amounts(estimate.streams),
            kernels: kernels.collect(),
            pieces: estimate.tally.pieces.iter().map(|(piece, count)| (piece.into(), *count)).collect(),
            other_tables: estimate.tally.rest.lookup_tables,
        })
    }

    fn critical_path(&self, part: &PyPart) -> PyResult<PathFields> {
        let path = compiler_stage(|| Ok(self.0.critical_path(&part.0)))?;
        let amounts = path.amounts.iter().map(|(element, amount)| (element.into(), *amount)).collect();
        Ok(PathFields { megahertz: path.megahertz(), amounts })
    }

    /// `module` is the design's source.
    fn axi(&self, module: &PyIrModule) -> PyResult<WrapperFields> {
        let (wrapper, bus) = (compiler_stage(|| self.0.wrapper(&module.0))?, &self.0.bus);
        let access = |choice: &Choice| AccessRow {
            array: bus.arrays[choice.array].name.clone(),
            port: bus.ports[bus.arrays[choice.array].port].name.clone(),
            way: choice.way.into(),
            line: choice.span.position().map(|(_, line, _)| line),
            reason: choice.reason.clone(),
        };
        let row = |axi::Register { name, role, offset, width, .. }| RegisterRow {
            name,
            role: role.name(),
            offset,
            width,
        };
        Ok(WrapperFields {
            modules: wrapper.modules,
            registers: wrapper.registers.into_iter().map(row).collect(),
            bus_width: (!bus.ports.is_empty()).then_some(8 * bus.bytes as u32),
            accesses: bus.choices.iter().map(access).collect(),
            resources: amounts(wrapper.resources),
        })
    }
}
