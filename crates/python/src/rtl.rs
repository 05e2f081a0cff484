//! Scheduled hardware as a Python object.

use std::sync::Arc;

use alluvion_rtl::{Design, Options, Resources, axi};
use pyo3::prelude::*;

use crate::errors::{build_stage, compiler_stage};
use crate::module::PyIrModule;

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
}

/// The fields of an `alluvion.backend.resources.Resources`.
type Counts = [u64; 5];

fn counts(
    Resources { lookup_tables, flip_flops, multipliers, block_rams, memory_bits }: Resources,
) -> Counts {
    [lookup_tables, flip_flops, multipliers, block_rams, memory_bits]
}

type EstimateParts = (Counts, Counts, Vec<(String, u64, Counts)>);
type AxiParts = (Vec<(String, String)>, Vec<(String, &'static str, u32, u32)>, Option<u32>, Counts);

#[pyclass(name = "Hardware", module = "alluvion._native", frozen)]
pub struct PyHardware(pub Arc<Design>);

#[pymethods]
impl PyHardware {
    #[new]
    fn new(
        module: &PyIrModule,
        megahertz: f64,
        latencies: Vec<(String, usize)>,
        stallable: bool,
    ) -> PyResult<Self> {
        let options = Options { megahertz, latencies, stallable };
        build_stage(|| Design::new(&module.0, &options)).map(|design| Self(Arc::new(design)))
    }

    /// Each module's name and text, the top one first.
    fn modules(&self) -> PyResult<Vec<(String, String)>> {
        build_stage(|| Ok(self.0.verilog().0))
    }

    /// The IR that the hardware was made from.
    fn program(&self) -> PyIrModule {
        PyIrModule(self.0.program.clone())
    }

    fn loops(&self) -> Vec<LoopRow> {
        let steps = self
            .0
            .circuits
            .keys()
            .flat_map(|function| self.0.steps(function).map(move |step| (function, step)));
        let rows = steps.filter_map(|(function, step)| {
            let pipeline = step.pipeline.as_ref()?;
            Some(LoopRow {
                function: function.clone(),
                name: pipeline.name(),
                line: step.span.position().map(|(_, line, _)| line),
                interval: pipeline.interval,
                depth: step.depth,
                trips: pipeline.trips,
                limit: pipeline.limit.as_ref().map(|limit| limit.message().to_owned()),
                explanation: pipeline.limit.as_ref().map(ToString::to_string),
            })
        });
        rows.collect()
    }

    /// The estimate in total and for the streams, and for each function with its number of instances.
    fn resources(&self) -> PyResult<EstimateParts> {
        let estimate = compiler_stage(|| Ok(self.0.resources()))?;
        let kernels =
            estimate.kernels.iter().map(|(name, (count, own))| (name.clone(), *count, counts(*own)));
        Ok((counts(estimate.total()), counts(estimate.streams), kernels.collect()))
    }

    /// The AXI wrapper's modules, registers, bus width and resources. `module` is the design's source.
    fn axi(&self, module: &PyIrModule, bus_width: Option<u32>) -> PyResult<AxiParts> {
        let wrapper = compiler_stage(|| axi::wrap(&self.0, &module.0, bus_width))?;
        let registers =
            wrapper.registers.into_iter().map(|each| (each.name, each.role.name(), each.offset, each.width));
        Ok((wrapper.modules, registers.collect(), wrapper.bus_width, counts(wrapper.resources)))
    }

    fn remarks(&self) -> Vec<String> {
        self.0.remarks.iter().map(ToString::to_string).collect()
    }
}
